package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
	"github.com/leash/leash/watchdog"
)

const (
	// locksPerCall keeps one script near a millisecond.
	locksPerCall = 500
	// Calls go out in waves. A wave that hangs on a dead node holds up the next for a moment only.
	callsPerWave = 128
	wavePatience = 5 * time.Millisecond
	// probePatience bounds the wait for evidence that locks may share a call.
	probePatience = 250 * time.Millisecond
)

// Renewal asks to extend one owner's lease.
type Renewal struct {
	Owner *Owner
	Lease time.Duration
}

// Renewed is the outcome of the renewals that went in one call.
type Renewed struct {
	Sent time.Time
	// Which are indexes into the renewals.
	Which []int
	// Gone says for each why the lease is over, or is nil. Err, unless nil, applies to the others.
	Gone []error
	Err  error
}

// Renew tries each renewal once, ahead of all other calls, and passes the outcomes to settle as they come.
func (r *Redis) Renew(deadline time.Time, renewals []Renewal, settle func(Renewed)) {
	byScript := map[*scripts.Script][]int{}
	for i, renewal := range renewals {
		script := renewal.Owner.Form.Renew
		byScript[script] = append(byScript[script], i)
	}
	size := 1 // also within a slot: a script takes only a single key while that migrates, and a proxy may not go by slots
	if len(renewals) > len(byScript) && r.mayBatch(deadline) {
		size = locksPerCall
	}
	var calls [][]int
	for _, which := range byScript {
		calls = slices.AppendSeq(calls, slices.Chunk(which, size))
	}
	inWaves(calls, func(which []int) {
		if len(which) == 1 {
			outcome, _ := r.renewTogether(deadline, renewals, which)
			settle(outcome)
		} else {
			r.renewBatch(deadline, renewals, which, settle)
		}
	})
}

// mayBatch gives the Link's first probe a moment, which saves a call for each lock.
func (r *Redis) mayBatch(deadline time.Time) bool {
	patience := min(probePatience, time.Until(deadline)/8)
	return r.link.ProbeKeyspace(context.Background(), time.Now().Add(patience)) == nil && r.link.OneKeyspace()
}

// renewBatch believes only good news, as the server may have stopped being one keyspace. It asks again singly about the rest.
func (r *Redis) renewBatch(deadline time.Time, renewals []Renewal, which []int, settle func(Renewed)) {
	outcome, refused := r.renewTogether(deadline, renewals, which)
	var sure []int
	var doubtful [][]int
	for n, i := range which {
		if refused || outcome.Gone[n] != nil {
			doubtful = append(doubtful, which[n:n+1])
		} else {
			sure = append(sure, i)
		}
	}
	if len(sure) > 0 {
		settle(Renewed{Sent: outcome.Sent, Which: sure, Gone: make([]error, len(sure)), Err: outcome.Err})
	}
	inWaves(doubtful, func(one []int) {
		single, _ := r.renewTogether(deadline, renewals, one)
		if !refused && single.Err == nil && single.Gone[0] == nil {
			r.link.DoubtKeyspace() // the batch went to the wrong shard
		}
		settle(single)
	})
}

// inWaves returns once all the calls have.
func inWaves(calls [][]int, send func(which []int)) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	for wave := range slices.Chunk(calls, callsPerWave) {
		var running sync.WaitGroup
		for _, which := range wave {
			running.Go(func() { send(which) })
		}
		done := make(chan struct{})
		goroutines.Go(func() { running.Wait(); close(done) })
		select {
		case <-done:
		case <-time.After(wavePatience):
		}
	}
}

func (r *Redis) renewCall(renewals []Renewal, which []int) link.Call {
	call := link.Call{Script: renewals[which[0]].Owner.Form.Renew, Replicated: true, Urgent: true}
	for _, i := range which {
		o := renewals[i].Owner
		call.Keys = append(call.Keys, o.Key)
		if o.Form.RenewsLeases {
			call.Keys = append(call.Keys, o.keys[2])
		}
		call.Args = append(call.Args, o.Name, Millis(renewals[i].Lease))
	}
	call.Args = r.withHoldKeys(call.Args, renewals[which[0]].Owner.Form)
	return call
}

// renewTogether makes one call. refused is true if the server would refuse that call again.
func (r *Redis) renewTogether(deadline time.Time, renewals []Renewal, which []int) (outcome Renewed, refused bool) {
	call := r.renewCall(renewals, which)
	outcome = Renewed{Sent: time.Now(), Which: which, Gone: make([]error, len(which))}
	reply, failure := r.link.Try(context.Background(), deadline, call)
	held, _ := reply.AsIntSlice()
	switch {
	case failure != nil:
		outcome.Err = failure.Err
		return outcome, failure.Refused && !failure.Retryable
	case len(held) != len(which):
		outcome.Err = unexpected(reply)
		return outcome, false
	case reply.Unacknowledged:
		outcome.Err = reply.Shortfall()
	}
	for i := range held {
		outcome.Gone[i] = whyGone(held[i])
	}
	return outcome, false
}

// whyGone reads one reply of a renewal. It returns nil if the lease was extended.
func whyGone(reply int64) error {
	switch reply {
	case notHeld:
		return watchdog.ErrGone
	case heldWithData, replacedByData:
		return errs.ErrData
	}
	return nil
}

// MetOutage reports whether the failure is one that the link logs if it lasts.
func (r Renewed) MetOutage() bool { return errs.IsOutage(r.Err) }
