package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

const (
	// locksPerCall keeps one script near a millisecond.
	locksPerCall = 500
	// Calls go out in waves. A wave that hangs on a dead node holds up the next for a moment only.
	callsPerWave = 128
	wavePatience = 5 * time.Millisecond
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
	// Gone says for each whether Redis no longer knows the owner. Err, unless nil, applies to the others.
	Gone []bool
	Err  error
}

// Renew tries each renewal once, ahead of all other calls, and passes the outcomes to settle as they come.
func (r *Redis) Renew(deadline time.Time, renewals []Renewal, settle func(Renewed)) {
	byScript := map[*scripts.Script][]int{}
	for i, renewal := range renewals {
		script := renewal.Owner.Form.Renew
		byScript[script] = append(byScript[script], i)
	}
	size := locksPerCall
	if r.link.Clustered() {
		size = 1 // a script takes the keys of one slot, and only a single key while that slot migrates
	}
	var calls [][]int
	for _, which := range byScript {
		calls = slices.AppendSeq(calls, slices.Chunk(which, size))
	}

	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	for wave := range slices.Chunk(calls, callsPerWave) {
		var running sync.WaitGroup
		for _, which := range wave {
			running.Go(func() { settle(r.renewTogether(deadline, renewals, which)) })
		}
		done := make(chan struct{})
		goroutines.Go(func() { running.Wait(); close(done) })
		select {
		case <-done:
		case <-time.After(wavePatience):
		}
	}
}

func (r *Redis) renewTogether(deadline time.Time, renewals []Renewal, which []int) Renewed {
	call := link.Call{Script: renewals[which[0]].Owner.Form.Renew, Replicated: true, Urgent: true}
	for _, i := range which {
		o := renewals[i].Owner
		call.Keys = append(call.Keys, o.Key)
		if o.Form.RenewsLeases {
			call.Keys = append(call.Keys, o.keys[2])
		}
		call.Args = append(call.Args, o.Name, millis(renewals[i].Lease))
	}
	call.Args = r.withHoldKeys(call.Args, renewals[which[0]].Owner.Form)
	outcome := Renewed{Sent: time.Now(), Which: which, Gone: make([]bool, len(which))}
	reply, failure := r.link.Try(context.Background(), deadline, call)
	held, _ := reply.AsIntSlice()
	switch {
	case failure != nil:
		outcome.Err = failure.Err
		return outcome
	case len(held) != len(which):
		outcome.Err = unexpected(reply)
		return outcome
	case reply.Unacknowledged:
		outcome.Err = errs.ErrNotReplicated
	}
	for i := range held {
		outcome.Gone[i] = held[i] == 0
	}
	return outcome
}
