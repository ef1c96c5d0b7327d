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

type renewal = watchdog.Renewal[*grant]

// renew is the watchdog's way to Redis.
func (e *Engine) renew(ctx context.Context, batch []renewal) {
	byScript := map[*scripts.Script][]renewal{}
	for _, r := range batch {
		byScript[r.Value.kind.Renew] = append(byScript[r.Value.kind.Renew], r)
	}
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
	call := link.Call{Script: renewals[0].Value.kind.Renew, Replicated: true}
	for _, r := range renewals {
		g := r.Value
		call.Keys = append(call.Keys, g.key)
		if g.kind.KeepsLeases && g.kind.Sharing != Exclusive {
			call.Keys = append(call.Keys, g.keys[2])
		}
		call.Args = append(call.Args, g.owner, millis(r.Length))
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

	for i, r := range renewals {
		switch {
		case len(held) == len(renewals) && held[i] == 0:
			r.Gone()
		case err != nil:
			r.Retry()
		default:
			r.Confirm()
		}
	}
	if errors.Is(err, errs.ErrClosed) {
		return
	}
	if err != nil {
		e.config.Log.Warn("leash could not renew locks, and tries again while their leases last",
			zap.String("first", renewals[0].Value.name), zap.Int("locks", len(renewals)), zap.Error(err))
	}
	for _, r := range renewals {
		e.config.Observer.Report(ctx, event.Renew, r.Value.kind.Name, r.Value.name, start, err)
	}
}
