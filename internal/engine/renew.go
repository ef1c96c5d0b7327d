package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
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
)

// renewal is a request of the watchdog's, with how Redis knew the grant at the time.
type renewal struct {
	watchdog.Renewal[*grant]
	identity
}

// renew is the watchdog's way to Redis.
func (e *Engine) renew(ctx context.Context, batch []watchdog.Renewal[*grant]) {
	byScript := map[*scripts.Script][]renewal{}
	e.mu.Lock()
	for _, r := range batch {
		id := r.Value.known()
		byScript[id.kind.Renew] = append(byScript[id.kind.Renew], renewal{r, id})
	}
	e.mu.Unlock()
	size := locksPerCall
	if e.link.Clustered() {
		size = 1 // a script takes the keys of one slot, and only a single key while that slot migrates
	}
	var calls [][]renewal
	for _, renewals := range byScript {
		calls = slices.AppendSeq(calls, slices.Chunk(renewals, size))
	}

	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	for wave := range slices.Chunk(calls, callsPerWave) {
		var running sync.WaitGroup
		for _, renewals := range wave {
			running.Go(func() { e.renewTogether(ctx, renewals) })
		}
		done := make(chan struct{})
		goroutines.Go(func() { running.Wait(); close(done) })
		select {
		case <-done:
		case <-time.After(wavePatience):
		}
	}
}

func (e *Engine) renewTogether(ctx context.Context, renewals []renewal) {
	start := time.Now()
	call := link.Call{Script: renewals[0].kind.Renew, Replicated: true, Urgent: true}
	for _, r := range renewals {
		call.Keys = append(call.Keys, r.key)
		if r.kind.KeepsLeases && r.kind.Sharing != Exclusive {
			call.Keys = append(call.Keys, r.keys[2])
		}
		call.Args = append(call.Args, r.owner, millis(r.Length))
	}
	deadline, _ := ctx.Deadline()
	reply, failure := e.link.Try(context.Background(), deadline, call)
	held, _ := reply.AsIntSlice()
	var err error
	switch {
	case failure != nil:
		err = failure.Err
	case len(held) != len(renewals):
		err = fmt.Errorf("%w: unexpected reply to a renewal", errs.ErrUnavailable)
	case reply.Unacknowledged:
		err = errs.ErrNotReplicated
	}

	gone := func(i int) bool { return len(held) == len(renewals) && held[i] == 0 }
	for i, r := range renewals {
		switch {
		case gone(i):
			r.Gone()
		case err != nil:
			r.Retry()
		default:
			r.confirm()
		}
	}
	if errors.Is(err, errs.ErrClosed) {
		return
	}
	if err != nil {
		e.config.Log.Warn("leash could not renew locks, and tries again while their leases last",
			zap.String("first", renewals[0].name), zap.Int("locks", len(renewals)), zap.Error(err))
	}
	for i, r := range renewals {
		outcome := err
		if gone(i) {
			outcome = errs.ErrLost
		}
		e.config.Observer.Report(ctx, event.Renew, r.kind.Name, r.name, start, outcome)
	}
}

// confirm does not count a renewal that an Export has overtaken: it did not move the exporter's own deadline.
func (r renewal) confirm() {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	if r.Value.exported && r.kind.Joining != nil {
		r.Retry()
	} else {
		r.Confirm()
	}
}
