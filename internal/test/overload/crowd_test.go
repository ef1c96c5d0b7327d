package overload

import (
	"context"
	"errors"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
)

// crowd is many callers of one function. They are cancelled and awaited when the test ends, at the latest.
type crowd struct {
	f      *fixture
	cancel context.CancelFunc
	gone   chan struct{}
	errs   []error // complete once gone is closed
}

// gather returns once every caller is running.
func (f *fixture) gather(size int, call func(context.Context) error) *crowd {
	ctx, cancel := context.WithCancel(f.ctx)
	c := &crowd{f: f, cancel: cancel, gone: make(chan struct{}), errs: make([]error, size)}
	var running, callers sync.WaitGroup
	running.Add(size)
	for i := range size {
		callers.Go(func() {
			running.Done()
			c.errs[i] = call(ctx)
		})
	}
	go func() {
		callers.Wait()
		close(c.gone)
	}()
	f.Cleanup(func() {
		cancel()
		<-c.gone
	})
	running.Wait()
	return c
}

// awaitAsleep waits until the process has next to nothing to run, so it does not suit a parallel test.
func (c *crowd) awaitAsleep() {
	c.f.Helper()
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	c.f.eventually("the crowd to fall asleep", func() bool {
		metrics.Read(runnable)
		return runnable[0].Value.Uint64() < 10
	})
}

// returns waits for the callers, and requires that each got want.
func (c *crowd) returns(want error) {
	c.f.Helper()
	c.f.await("the crowd to return", c.gone)
	var others []error
	for _, err := range c.errs {
		if !errors.Is(err, want) {
			others = append(others, err)
		}
	}
	if len(others) > 0 {
		c.f.Fatalf("%d of %d callers did not get %v, but for example: %v", len(others), len(c.errs), want, others[0])
	}
}

// holdEveryKind has c hold a lock of each kind while rivals wait for them.
// The function that it returns requires that c has kept them all, and frees them.
func (f *fixture) holdEveryKind(c *leash.Client) (requireKept func()) {
	rival := f.client()
	holds, rivals := make([]*leash.Hold, len(kinds)), make([]*crowd, len(kinds))
	for i, k := range kinds {
		holds[i] = f.lock(k.get(c, "kept-"+k.name))
		rivals[i] = f.gather(1, func(ctx context.Context) error {
			return k.rival(rival, "kept-"+k.name).Do(ctx, func(context.Context) error {
				select {
				case <-holds[i].Context().Done():
				default:
					f.Errorf("a rival took the %s while its holder's context was live", k.name)
				}
				return nil
			})
		})
	}
	return func() {
		f.Helper()
		for i, hold := range holds {
			if err := errors.Join(context.Cause(hold.Context()), hold.Unlock()); err != nil {
				f.Errorf("the %s was not kept: %v", kinds[i].name, err)
			}
		}
		for _, waiting := range rivals {
			waiting.returns(nil)
		}
	}
}

func TestHoldsOutliveACrowdAtALatch(t *testing.T) {
	f := standalone(t)
	c := f.client(leash.WithLease(shortLease))
	latch := c.GetCountDownLatch("start")
	f.ok(errorOf(latch.TrySetCount(f.ctx, 1)))
	requireKept := f.holdEveryKind(c)
	defer requireKept()

	waiters := f.gather(25_000, latch.Wait)
	waiters.awaitAsleep()
	f.ok(f.client().GetCountDownLatch("start").CountDown(f.ctx))
	waiters.returns(nil)
}

func TestHoldsOutliveACancelledCrowd(t *testing.T) {
	for _, k := range kinds {
		size := 20_000
		if k.name == "lock" {
			size = 100_000
		}
		t.Run(k.name, func(t *testing.T) {
			f := standalone(t)
			c := f.client(leash.WithLease(shortLease))
			f.lock(k.rival(f.client(), "busy"))
			requireKept := f.holdEveryKind(c)
			defer requireKept()

			busy := k.get(c, "busy")
			waiters := f.gather(size, func(ctx context.Context) error { return busy.Do(ctx, nothing) })
			waiters.awaitAsleep()
			waiters.cancel()
			waiters.returns(context.Canceled)
		})
	}
}

func TestLongFairQueueIsServedAsFastAsAShortOne(t *testing.T) {
	salesAmong := func(waiters int) (sold int64) {
		t.Run(strconv.Itoa(waiters), func(t *testing.T) {
			f := standalone(t)
			c := f.farClient(leash.WithLease(shortLease))
			fair := getFair(c, "stock")
			f.warm(fair)
			requireKept := f.holdEveryKind(c)
			defer requireKept()

			f.setRTT(100 * time.Millisecond)
			var sales atomic.Int64
			buyers := f.gather(waiters, func(ctx context.Context) error {
				return fair.Do(ctx, func(context.Context) error {
					sales.Add(1)
					return nil
				})
			})
			f.eventually("the first sale", func() bool { return sales.Load() > 0 })
			before := sales.Load()
			time.Sleep(shortLease + time.Second) // longer than a lease or a place lasts without renewal
			sold = sales.Load() - before
			buyers.cancel()
			f.await("the crowd to return", buyers.gone)
			f.setRTT(0)
		})
		return sold
	}
	few, many := salesAmong(100), salesAmong(30_000)
	t.Logf("%d sales among 100 waiters, and %d among 30,000", few, many)
	if 2*many < few {
		t.Error("the long queue was served at less than half the rate")
	}
}
