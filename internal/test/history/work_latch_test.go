package history

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leash/leash"

	. "github.com/leash/leash/internal/test/harness"
)

const latchPrefix = "latch:"

// runLatches uses each latch once, which keeps its calls of unknown outcome few enough to check.
func (r *round) runLatches(ctx context.Context) {
	for i := 0; pause(ctx, pace); i++ {
		r.runLatch(fmt.Sprint(latchPrefix, r.number, ":", i), r.dice("latch", i))
	}
}

// runLatch has every process wait, and counts down until all have returned.
func (r *round) runLatch(name string, d dice) {
	ctx, stop := context.WithCancel(context.Background())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer stop()
	_, ok := r.callLatch(ctx, pick(d, r.processes), name, latchSet, 2+d.Int64N(4))
	if !ok {
		return
	}
	var returned atomic.Int32
	for _, p := range r.processes {
		waiters.Go(func() {
			r.callLatch(ctx, p, name, latchWait, 0)
			returned.Add(1)
		})
	}
	for opened := forever; returned.Load() < processCount; time.Sleep(pace) {
		r.callLatch(ctx, pick(d, r.processes), name, latchDown, 0)
		count, ok := r.callLatch(ctx, pick(d, r.processes), name, latchCount, 0)
		if ok && count == 0 {
			opened = min(opened, r.record.now())
		}
		if r.record.now()-opened > Patience {
			r.record.complain(liveness, "%s opened at %v, and still has waiters", name, opened)
			return
		}
	}
}

func (r *round) callLatch(ctx context.Context, p *process, name string, verb latchVerb, count int64) (int64, bool) {
	latch, called := p.client().GetCountDownLatch(name), r.record.now()
	var err error
	switch verb {
	case latchSet:
		var set bool
		set, err = latch.TrySetCount(ctx, count)
		if err == nil && !set {
			r.record.complain(counting, "the new %s had a count already", name)
		}
	case latchDown:
		err = latch.CountDown(ctx)
	case latchCount:
		count, err = latch.Count(ctx)
	case latchWait:
		err = latch.Wait(ctx)
	}
	call := r.record.since(called)
	ok, unknown := r.succeeded("latch", err), errors.Is(err, leash.ErrUnknownOutcome)
	if unknown {
		call.to = forever
	}
	// Any other error promises that nothing changed.
	if ok || unknown {
		add(r.record, &r.record.latchCalls, latchCall{name, verb, count, call})
	}
	return count, ok
}
