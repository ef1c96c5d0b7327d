package leash_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
)

func TestPermits(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"all or none":                   permitsAreAllOrNone,
			"bounds":                        permitsHaveBounds,
			"all are renewed":               allPermitsAreRenewed,
			"a large hold is not passed":    largeHoldIsNotPassed,
			"nor by a client's next caller": nextCallerDoesNotPass,
			"nor from an inherited place":   heirDoesNotPass,
			"a large hold gives up":         largeHoldGivesUp,
			"a deploy raises the total":     deployRaisesTotal,
			"a deploy lowers the total":     deployLowersTotal,
			"neither total starves":         neitherTotalStarves,
		})
	})
}

// semaphore belongs to a client of its own, which only a message can wake.
func (f *fixture) semaphore(total int, opts ...leash.LockOption) leash.Locker {
	return f.client(leash.WithoutRechecks()).GetSemaphore(f.name, total, opts...)
}

func permitsAreAllOrNone(f *fixture) {
	one, both := f.semaphore(2), f.semaphore(2, leash.Permits(2))
	small := f.lock(f.ctx, one)
	f.refused(f.ctx, both, leash.ErrNotAcquired)
	f.ok(f.lock(f.ctx, one).Unlock()) // the refusal took nothing
	first, second := begin(f.ctx, both), begin(f.ctx, both)
	f.awaitQueue(1)
	f.ok(small.Unlock())
	for range 2 {
		var o outcome
		select {
		case o = <-first:
		case o = <-second:
		}
		f.ok(o.err)
		f.refused(f.ctx, one, leash.ErrNotAcquired)
		f.ok(o.hold.Unlock())
	}
	f.awaitNothingLeft()
}

func permitsHaveBounds(f *fixture) {
	client := f.client()
	for k, total := range map[int]int{-1: 2, 0: 2, 3: 2, 1001: 2000} {
		f.refused(f.ctx, client.GetSemaphore(f.name, total, leash.Permits(k)), leash.ErrInvalid)
	}
	f.refused(f.ctx, client.GetLock(f.name, leash.Permits(1)), leash.ErrInvalid)
	f.refused(f.ctx, client.GetLock(f.name, leash.Resizable()), leash.ErrInvalid)
	hold := f.lock(f.ctx, client.GetSemaphore(f.name, 1000, leash.Permits(1000)))
	f.refused(f.ctx, client.GetSemaphore(f.name, 1000), leash.ErrNotAcquired)
	f.ok(hold.Unlock())
	f.awaitNothingLeft()
}

func allPermitsAreRenewed(f *fixture) {
	hold := f.lock(f.ctx, f.client(leash.WithLease(shortLease)).GetSemaphore(f.name, 3, leash.Permits(3), leash.Resizable()))
	time.Sleep(shortLease + aWhile)
	f.refused(f.ctx, f.semaphore(2), leash.ErrNotAcquired) // and not ErrInvalid: it is still resizable
	f.ok(hold.Unlock())
}

func largeHoldIsNotPassed(f *fixture) {
	small := f.lock(f.ctx, f.semaphore(4))
	large := begin(f.ctx, f.semaphore(4, leash.Permits(4)))
	f.awaitQueue(1)
	f.refused(f.ctx, f.semaphore(4), leash.ErrNotAcquired)
	later := begin(f.ctx, f.semaphore(4))
	f.awaitQueue(2)
	f.ok(small.Unlock())
	hold := f.granted(large)
	notYet(f, later)
	f.ok(hold.Unlock())
	f.ok(f.granted(later).Unlock())
}

// The first and the last caller share a client, and so an attempt. The one between them may share it too.
func nextCallerDoesNotPass(f *fixture) {
	for _, total := range []int{4, 40} {
		between := leash.Permits(total)
		for _, places := range []int64{2, 1} {
			all := f.lock(f.ctx, f.semaphore(total, between))
			a := f.client(leash.WithoutRechecks())
			first := begin(f.ctx, a.GetSemaphore(f.name, total))
			f.awaitQueue(1)
			large := f.semaphore(total, between)
			if places == 1 {
				large = a.GetSemaphore(f.name, total, between)
			}
			second := begin(f.ctx, large)
			f.awaitQueue(places)
			notYet(f, second)
			third := begin(f.ctx, a.GetSemaphore(f.name, total))
			notYet(f, third)
			f.ok(all.Unlock())
			f.ok(f.granted(first).Unlock())
			hold := f.granted(second) // a third that had passed would keep it out for good
			f.ok(hold.Unlock())
			f.ok(f.granted(third).Unlock())
		}
	}
}

// A client keeps its place when its first caller gives up, but the next one came after the large hold.
func heirDoesNotPass(f *fixture) {
	all, small := f.lock(f.ctx, f.semaphore(4, leash.Permits(4))), f.semaphore(4)
	ctx, giveUp := context.WithCancel(f.ctx)
	defer giveUp()
	first := begin(ctx, small)
	f.awaitQueue(1)
	large := begin(f.ctx, f.semaphore(4, leash.Permits(4)))
	f.awaitQueue(2)
	notYet(f, large)
	next := begin(f.ctx, small)
	notYet(f, next)
	giveUp()
	receive(f, first)
	f.ok(all.Unlock())
	f.ok(f.granted(large).Unlock())
	f.ok(f.granted(next).Unlock())
}

// Those behind it fit, and nothing but its leaving can tell them.
func largeHoldGivesUp(f *fixture) {
	f.lock(f.ctx, f.semaphore(4))
	client := f.client(leash.WithoutRechecks())
	ctx, giveUp := context.WithCancel(f.ctx)
	defer giveUp()
	begin(ctx, client.GetSemaphore(f.name, 4, leash.Permits(4)))
	f.awaitQueue(1)
	near, far := begin(f.ctx, client.GetSemaphore(f.name, 4)), begin(f.ctx, f.semaphore(4))
	f.awaitQueue(2)
	notYet(f, near)
	notYet(f, far)
	start := time.Now()
	giveUp()
	f.granted(near)
	f.granted(far)
	equal(f, time.Since(start) < 15*time.Second, true) // and not at the holder's expiry
}

func deployRaisesTotal(f *fixture) {
	old, raised := f.semaphore(4), f.semaphore(8, leash.Resizable())
	first := f.lock(f.ctx, old)
	_, err := f.semaphore(8).TryLock(f.ctx)
	f.is(err, leash.ErrInvalid)
	equal(f, strings.Contains(err.Error(), "Resizable"), true)
	f.lock(f.ctx, raised)
	f.ok(first.Unlock())
	f.lock(f.ctx, old)
	for range 6 {
		f.lock(f.ctx, raised)
	}
	f.refused(f.ctx, raised, leash.ErrNotAcquired)
	f.refused(f.ctx, old, leash.ErrNotAcquired)
}

func deployLowersTotal(f *fixture) {
	old, lowered := f.semaphore(4), f.semaphore(2, leash.Resizable())
	f.lock(f.ctx, lowered)
	other := f.lock(f.ctx, old)
	waiting := begin(f.ctx, lowered)
	f.awaitQueue(1)
	f.refused(f.ctx, old, leash.ErrNotAcquired) // it would fit, but it is not its turn
	f.ok(other.Unlock())
	f.granted(waiting)
	f.lock(f.ctx, old)
}

// One side keeps the semaphore as full as it can, while the other needs a few turns.
func neitherTotalStarves(f *fixture) {
	for _, totals := range [][2]int{{2, 4}, {4, 2}} {
		for busy := range 2 {
			g := *f
			g.name = fmt.Sprint(f.name, totals, busy)
			sides := []leash.Locker{g.semaphore(totals[0]), g.semaphore(totals[1], leash.Resizable())}
			ctx, stop := context.WithCancel(f.ctx)
			var crowd sync.WaitGroup
			for range 6 {
				crowd.Go(func() {
					for ctx.Err() == nil {
						err := sides[busy].Do(ctx, func(context.Context) error { time.Sleep(20 * time.Millisecond); return nil })
						if err != nil && ctx.Err() == nil {
							f.Error(err)
							return
						}
					}
				})
			}
			f.Cleanup(func() { stop(); crowd.Wait() })
			g.awaitQueue(1)
			for range 3 {
				f.ok(f.granted(begin(f.ctx, sides[1-busy])).Unlock())
			}
			stop()
		}
	}
}
