package sim

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/mutex"
)

// throng is callers who wait behind one hold, in real time, on a store without delay.
type throng struct {
	client  *client
	holder  *mutex.Hold
	ctx     context.Context // the callers'
	callers sync.WaitGroup
	served  chan *mutex.Hold
}

// among runs a step beside 1,000 waiters and beside 100,000. Compare the two times.
func among(b *testing.B, nested bool, step func(*testing.B, *throng)) {
	for _, size := range []int{1000, 100_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			w := steadyWorld(1, 0, nil)
			th := &throng{client: w.clients[0], ctx: b.Context(), served: make(chan *mutex.Hold, 1)}
			th.holder = th.client.mustLock(th.ctx, b, plain)
			if nested {
				th.ctx = th.holder.Context()
				th.holder = th.client.mustLock(th.ctx, b, plain)
			}
			var started sync.WaitGroup
			started.Add(size)
			for range size {
				th.callers.Go(func() { started.Done(); th.queueAgainAndAgain() })
			}
			started.Wait()
			runtime.GC() // which also gives the last of them time to fall asleep
			for b.Loop() {
				step(b, th)
			}
			w.close()
			th.callers.Wait()
		})
	}
}

func (th *throng) queueAgainAndAgain() {
	for lock := th.client.lock(plain); ; {
		h, err := lock.Lock(th.ctx)
		if err != nil {
			return
		}
		th.served <- h
	}
}

func serveNext(b *testing.B, th *throng) {
	if err := th.holder.Unlock(); err != nil {
		b.Fatal(err)
	}
	th.holder = <-th.served
}

func (th *throng) expect(ctx context.Context, b *testing.B, options engine.Options, want error) {
	if _, err := th.client.lock(options).Lock(ctx); !errors.Is(err, want) {
		b.Fatalf("got %v, want %v", err, want)
	}
}

func BenchmarkServe(b *testing.B) { among(b, false, serveNext) }

func BenchmarkAdmitSibling(b *testing.B) { among(b, true, serveNext) }

// leavingContext passes the check at the start of a call, so that its caller joins the wait queue and is then cancelled.
type leavingContext struct {
	context.Context
	cancel context.CancelFunc
}

func (c leavingContext) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

func BenchmarkCancel(b *testing.B) {
	among(b, false, func(b *testing.B, th *throng) {
		ctx, cancel := context.WithCancel(context.Background())
		th.expect(leavingContext{ctx, cancel}, b, plain, context.Canceled)
	})
}

func BenchmarkTimeOut(b *testing.B) {
	among(b, false, func(b *testing.B, th *throng) {
		th.expect(th.ctx, b, engine.Options{MaxWait: time.Nanosecond}, errs.ErrNotAcquired)
	})
}

func BenchmarkRefuse(b *testing.B) {
	among(b, false, func(b *testing.B, th *throng) {
		th.expect(th.ctx, b, engine.Options{MaxWaiters: 10}, errs.ErrNotAcquired)
	})
}
