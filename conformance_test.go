package leash_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
)

// TestConformance runs the contract of a lock over every kind and every server.
func TestConformance(t *testing.T) {
	contract := map[string]func(*fixture){
		"excludes strangers":               excludesStrangers,
		"no update is lost":                noUpdateIsLost,
		"unlocks once":                     unlocksOnce,
		"cancelling does not release":      cancellingDoesNotRelease,
		"a message wakes the waiter":       messageWakesWaiter,
		"expiry wakes the waiter":          expiryWakesWaiter,
		"a quitter leaves the queue":       quitterLeavesQueue,
		"no process starves":               noProcessStarves,
		"loss reaches the holder":          lossReachesHolder,
		"MaxWait":                          maxWait,
		"MaxWaiters":                       maxWaiters,
		"FixedLease":                       fixedLease,
		"MaxHold":                          maxHold,
		"Do":                               do,
		"Status and ForceUnlock":           statusAndForceUnlock,
		"Shutdown drains":                  shutdownDrains,
		"Close lets holds expire":          closeLetsHoldsExpire,
		"bad input changes nothing":        badInputChangesNothing,
		"any name works":                   anyNameWorks,
		"nests in any order":               nestsInAnyOrder,
		"siblings take turns":              siblingsTakeTurns,
		"rights go by client and key":      rightsGoByClientAndKey,
		"a finished hold competes anew":    finishedHoldCompetes,
		"an unlock finds a forced release": unlockFindsForcedRelease,
	}
	tests := map[string]func(*fixture){}
	for kindName, kind := range kinds {
		for name, test := range contract {
			tests[kindName+"/"+name] = func(f *fixture) {
				f.kind = kind
				test(f)
			}
		}
	}
	onEveryServer(t, func(t *testing.T, s server) { runAll(t, s, tests) })
}

func excludesStrangers(f *fixture) {
	a, b := f.client(), f.client()
	handle := f.get(a)
	hold := f.lock(f.ctx, handle)
	f.refused(f.ctx, handle, leash.ErrNotAcquired)
	f.refused(f.ctx, f.get(b), leash.ErrNotAcquired)
	f.refused(leash.WithoutHolds(hold.Context()), handle, leash.ErrNotAcquired)
	f.ok(hold.Unlock())
	hold, err := f.get(b).TryLock(f.ctx)
	f.ok(err)
	f.ok(hold.Unlock())
	f.awaitNothingLeft()
}

// race has 100 goroutines add one each to a counter, by a read and a later write.
func (f *fixture) race(ctx context.Context, lockers ...leash.Locker) {
	var counter atomic.Int64
	var racers sync.WaitGroup
	for i := range 100 {
		racers.Go(func() {
			err := lockers[i%len(lockers)].Do(ctx, func(context.Context) error {
				seen := counter.Load()
				runtime.Gosched()
				counter.Store(seen + 1)
				return nil
			})
			if err != nil {
				f.Error(err)
			}
		})
	}
	racers.Wait()
	equal(f, counter.Load(), 100)
}

func noUpdateIsLost(f *fixture) {
	f.race(f.ctx, f.get(f.client()))
	f.race(f.ctx, f.get(f.client()), f.get(f.client()), f.get(f.client()))
	f.awaitNothingLeft()
}

func unlocksOnce(f *fixture) {
	client := f.client()
	first := f.lock(f.ctx, f.get(client))
	f.ok(first.Unlock())
	f.is(first.Context().Err(), context.Canceled)
	second := f.lock(f.ctx, f.get(client))
	f.is(first.Unlock(), leash.ErrNotHeld)
	f.refused(f.ctx, f.get(f.client()), leash.ErrNotAcquired)
	notYet(f, first.Lost())
	f.ok(second.Unlock())
}

func cancellingDoesNotRelease(f *fixture) {
	ctx, cancel := context.WithCancel(f.ctx)
	hold := f.lock(ctx, f.get(f.client(leash.WithLease(shortLease))))
	cancel()
	f.is(hold.Context().Err(), context.Canceled)
	_, err := f.get(f.client(), leash.MaxWait(shortLease*3/2)).Lock(f.ctx)
	f.is(err, leash.ErrNotAcquired)
	notYet(f, hold.Lost())
	f.ok(hold.Unlock())

	_, err = f.get(f.client()).Lock(ctx)
	equal(f, err, context.Canceled)
	f.awaitNothingLeft()
}

func messageWakesWaiter(f *fixture) {
	hold := f.lock(f.ctx, f.get(f.client(leash.WithLease(time.Hour))))
	waiting := begin(f.ctx, f.get(f.client(leash.WithoutRechecks())))
	f.awaitQueue(1)
	notYet(f, waiting)
	f.ok(hold.Unlock())
	f.ok(f.granted(waiting).Unlock())
}

func expiryWakesWaiter(f *fixture) {
	doomed := f.client(leash.WithLease(shortLease))
	f.lock(f.ctx, f.get(doomed))
	f.ok(doomed.Close())
	f.ok(f.granted(begin(f.ctx, f.get(f.client(leash.WithoutRechecks())))).Unlock())
}

func quitterLeavesQueue(f *fixture) {
	hold := f.lock(f.ctx, f.get(f.client(leash.WithLease(time.Hour))))
	ctx, quit := context.WithCancel(f.ctx)
	quitter := begin(ctx, f.get(f.client(leash.WithoutRechecks())))
	f.awaitQueue(1)
	stayer := begin(f.ctx, f.get(f.client(leash.WithoutRechecks())))
	f.awaitQueue(2)
	quit()
	f.is(receive(f, quitter).err, context.Canceled)
	f.ok(hold.Unlock())
	f.ok(f.granted(stayer).Unlock())
	f.awaitNothingLeft()
}

func noProcessStarves(f *fixture) {
	greedy := f.get(f.client())
	ctx, stop := context.WithCancel(f.ctx)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	busy := make(chan struct{})
	started := sync.OnceFunc(func() { close(busy) })
	for range 4 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_ = greedy.Do(ctx, func(context.Context) error { started(); time.Sleep(time.Millisecond); return nil })
			}
		})
	}
	receive(f, busy)
	modest := f.get(f.client())
	for range 5 {
		f.ok(f.granted(begin(f.ctx, modest)).Unlock())
	}
}

func lossReachesHolder(f *fixture) {
	client := f.client(leash.WithLease(shortLease))
	hold := f.lock(f.ctx, f.get(client))
	ctx := hold.Context()
	waiting := begin(f.ctx, f.get(client))
	f.redis().Do("DEL", f.name)

	next := f.granted(waiting) // before the lost hold is unlocked
	if !strings.Contains(f.Name(), "semaphore/") {
		f.is(context.Cause(ctx), leash.ErrLost) // a second exclusive grant proves the loss at once
	}
	receive(f, hold.Lost())
	f.is(context.Cause(ctx), leash.ErrLost)
	_, err := f.get(client).Lock(ctx)
	f.is(err, leash.ErrLost)
	f.is(hold.Unlock(), leash.ErrLost)
	f.is(hold.Unlock(), leash.ErrNotHeld)
	f.ok(next.Unlock())
}

func unlockFindsForcedRelease(f *fixture) {
	hold := f.lock(f.ctx, f.get(f.client()))
	f.redis().Do("DEL", f.name) // the multi-lock's other member stays
	next := f.lock(f.ctx, f.kindAlone().get(f.client(), f.name))
	f.is(hold.Unlock(), leash.ErrLost)
	f.ok(next.Unlock())
}

// kindAlone is the kind that takes the fixture's name and no other.
func (f *fixture) kindAlone() kind {
	if strings.Contains(f.Name(), "/multi/") {
		return lockKind
	}
	return f.kind
}

func maxWait(f *fixture) {
	holder, other := f.client(), f.client()
	f.ok(other.Ping(f.ctx))
	hold := f.lock(f.ctx, f.get(holder, leash.MaxWait(2*time.Second)))
	for _, client := range []*leash.Client{holder, other} {
		for _, limit := range []time.Duration{0, 1300 * time.Millisecond} {
			start := time.Now()
			_, err := f.get(client, leash.MaxWait(limit)).Lock(f.ctx)
			f.is(err, leash.ErrNotAcquired)
			equal(f, time.Since(start) >= limit, true)
		}
	}
	f.ok(hold.Context().Err()) // it has outlived its own MaxWait
	f.ok(hold.Unlock())
	f.awaitNothingLeft()
}

func maxWaiters(f *fixture) {
	hold := f.lock(f.ctx, f.get(f.client()))
	limited := f.get(f.client(), leash.MaxWaiters(2))
	results := make(chan error, 5)
	for range 5 {
		go func() { results <- limited.Do(f.ctx, func(context.Context) error { return nil }) }()
	}
	for range 3 {
		f.is(receive(f, results), leash.ErrNotAcquired)
	}
	notYet(f, results)
	f.ok(hold.Unlock())
	f.ok(receive(f, results))
	f.ok(receive(f, results))
}

func fixedLease(f *fixture) {
	start := time.Now()
	hold := f.lock(f.ctx, f.get(f.client(), leash.FixedLease(shortLease)))
	next := f.granted(begin(f.ctx, f.get(f.client())))
	f.is(context.Cause(hold.Context()), leash.ErrLost)
	equal(f, time.Since(start) > shortLease*9/10, true)
	f.is(hold.Unlock(), leash.ErrLost)
	f.ok(next.Unlock())
}

func maxHold(f *fixture) {
	const limit = shortLease * 3 / 2
	start := time.Now()
	hold := f.lock(f.ctx, f.get(f.client(leash.WithLease(shortLease)), leash.MaxHold(limit)))
	waiting := begin(f.ctx, f.get(f.client()))
	receive(f, hold.Lost())
	equal(f, time.Since(start) >= limit, true)
	f.ok(f.granted(waiting).Unlock())
}

func do(f *fixture) {
	client := f.client()
	lock := f.get(client)
	failure := errors.New("out of stock")
	equal(f, lock.Do(f.ctx, func(context.Context) error { return failure }), failure)
	f.is(lock.Do(f.ctx, nil), leash.ErrInvalid)
	func() {
		defer func() { equal(f, recover(), "boom") }()
		_ = lock.Do(f.ctx, func(context.Context) error { panic("boom") })
	}()
	f.awaitNothingLeft()

	err := lock.Do(f.ctx, func(context.Context) error { f.redis().Do("DEL", f.name); return nil })
	f.is(err, leash.ErrLostAfterSuccess)
	equal(f, errors.Is(err, leash.ErrLost), false)

	err = lock.Do(f.ctx, func(ctx context.Context) error {
		_, err := f.kind.admin(client, f.name).ForceUnlock(f.ctx)
		f.ok(err)
		return ctx.Err()
	})
	f.is(err, leash.ErrLost)
	f.is(err, context.Canceled)
}

func statusAndForceUnlock(f *fixture) {
	const label = "billing#7: 订单:write"
	operator := f.kind.admin(f.client(), f.name)
	status, err := operator.Status(f.ctx)
	f.ok(err)
	equal(f, status.Locked || status.TTL != 0 || len(status.Holders) != 0, false)
	freed, err := operator.ForceUnlock(f.ctx)
	f.ok(err)
	equal(f, freed, false)

	start := time.Now()
	f.lock(f.ctx, f.get(f.client(leash.WithLabel(label), leash.WithLease(time.Hour))))
	status, err = operator.Status(f.ctx)
	f.ok(err)
	equal(f, status.Locked && status.TTL > 50*time.Minute && status.TTL <= time.Hour, true)
	equal(f, len(status.Holders), 1)
	asked := status.Holders[0].Asked
	equal(f, status.Holders[0], leash.Holder{Owner: status.Holders[0].Owner, Label: label, Count: max(f.kind.permits, 1), Asked: asked})
	equal(f, asked.After(start.Add(-time.Millisecond)) && asked.Before(time.Now()), true)

	waiting := begin(f.ctx, f.kindAlone().get(f.client(leash.WithoutRechecks()), f.name))
	f.awaitQueue(1)
	freed, err = operator.ForceUnlock(f.ctx)
	f.ok(err)
	equal(f, freed, true)
	f.ok(f.granted(waiting).Unlock())
}

func shutdownDrains(f *fixture) {
	client := f.client(leash.WithLease(shortLease))
	hold := f.lock(f.ctx, f.get(client))
	waiting := begin(f.ctx, f.get(client))
	done := make(chan error, 1)
	go func() { done <- client.Shutdown(f.ctx) }()
	f.is(receive(f, waiting).err, leash.ErrClosed)
	f.refused(f.ctx, client.GetLock(f.name+"-new"), leash.ErrClosed)

	_, err := f.get(f.client(), leash.MaxWait(shortLease*3/2)).Lock(f.ctx)
	f.is(err, leash.ErrNotAcquired) // still renewed
	if f.kind.reentrant {
		f.ok(f.lock(hold.Context(), f.get(client)).Unlock())
	}
	notYet(f, done)
	f.ok(hold.Unlock())
	f.ok(receive(f, done))
	f.is(client.Ping(f.ctx), leash.ErrClosed)
	f.awaitNothingLeft()
}

func closeLetsHoldsExpire(f *fixture) {
	client := f.client()
	hold := f.lock(f.ctx, f.get(client))
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	f.is(client.Shutdown(ended), context.Canceled)
	receive(f, hold.Lost())
	f.is(context.Cause(hold.Context()), leash.ErrClosed)
	f.is(hold.Unlock(), leash.ErrClosed)
	f.refused(f.ctx, f.get(client), leash.ErrClosed)
	f.refused(f.ctx, f.get(f.client()), leash.ErrNotAcquired)
}

func badInputChangesNothing(f *fixture) {
	client := f.client()
	for _, option := range []leash.LockOption{
		nil, leash.FixedLease(0), leash.FixedLease(30), leash.FixedLease(1<<63 - 1), leash.MaxHold(-time.Second),
		leash.MaxWait(-1), leash.MaxWaiters(-1), leash.RecheckEvery(0),
	} {
		f.refused(f.ctx, f.get(client, option, leash.MaxHold(time.Hour)), leash.ErrInvalid)
	}
	for _, name := range []string{"", strings.Repeat("n", 1025)} {
		f.refused(f.ctx, f.kind.get(client, name), leash.ErrInvalid)
	}
	f.awaitNothingLeft()

	for _, write := range [][]string{
		{"SET", f.name, "42"}, {"RPUSH", f.name, "job"}, {"HSET", f.name, "user", "ann"},
		{"HSET", f.name, "visits", "3"}, {"ZADD", f.name, "1", "ann"},
	} {
		f.redis().Do(write...)
		_, err := f.get(client).Lock(f.ctx)
		f.is(err, leash.ErrInvalid)
		_, err = f.kind.admin(client, f.name).Status(f.ctx)
		f.is(err, leash.ErrInvalid)
		_, err = f.kind.admin(client, f.name).ForceUnlock(f.ctx)
		f.is(err, leash.ErrInvalid)
		equal(f, f.redis().Int("PTTL", f.name), -1)
		equal(f, f.redis().Int("DEL", f.name), 1)
		f.awaitNothingLeft()
	}
}

func anyNameWorks(f *fixture) {
	prefix := leash.WithKeyPrefix(f.name + ":")
	a, b := f.client(prefix, leash.WithLease(time.Hour)), f.client(prefix, leash.WithoutRechecks())
	var holds []*leash.Hold
	var waiters []<-chan outcome
	for _, name := range []string{"a", "{a}", "a{}b", "}{", "a{b", "a}b", "a b", "订单", "a\x00b", "\xff*?", strings.Repeat("n", 1000)} {
		hold, err := f.kind.get(a, name).TryLock(f.ctx) // while all before it are held
		f.ok(err)
		holds, waiters = append(holds, hold), append(waiters, begin(f.ctx, f.kind.get(b, name)))
	}
	notYet(f, waiters[0])
	for i, hold := range holds {
		f.ok(hold.Unlock())
		f.ok(f.granted(waiters[i]).Unlock())
	}
}

func (f *fixture) needsReentry() {
	if !f.kind.reentrant {
		f.Skip("this kind is not reentrant")
	}
}

func (f *fixture) depth(c *leash.Client) (depth int) {
	status, err := f.kind.admin(c, f.name).Status(f.ctx)
	f.ok(err)
	for _, holder := range status.Holders {
		depth += holder.Count
	}
	return depth
}

func nestsInAnyOrder(f *fixture) {
	f.needsReentry()
	client := f.client()
	for _, order := range [][]int{{2, 1, 0}, {0, 1, 2}, {1, 0, 2}, {1, 2, 0}} {
		var holds []*leash.Hold
		for ctx := f.ctx; len(holds) < 3; ctx = holds[len(holds)-1].Context() {
			holds = append(holds, f.lock(ctx, f.get(client)))
			equal(f, f.depth(client), len(holds))
		}
		for unlocked, i := range order {
			f.refused(f.ctx, f.get(client), leash.ErrNotAcquired)
			f.ok(holds[i].Unlock())
			equal(f, f.depth(client), 2-unlocked)
		}
	}
	f.awaitNothingLeft()
}

func siblingsTakeTurns(f *fixture) {
	f.needsReentry()
	client := f.client()
	outer := f.lock(f.ctx, f.get(client))
	f.race(outer.Context(), f.get(client))

	inner := f.lock(outer.Context(), f.get(client))
	f.refused(outer.Context(), f.get(client), leash.ErrNotAcquired)
	_, err := f.get(client, leash.MaxWait(aWhile)).Lock(outer.Context())
	f.is(err, leash.ErrNotAcquired)
	sibling := begin(outer.Context(), f.get(client))
	notYet(f, sibling)
	f.ok(inner.Unlock())
	f.ok(f.granted(sibling).Unlock())
	equal(f, f.depth(client), 1)
	f.ok(outer.Unlock())
}

func rightsGoByClientAndKey(f *fixture) {
	a, b := f.client(), f.client()
	hold := f.lock(f.ctx, f.get(a))
	f.refused(hold.Context(), f.get(b), leash.ErrNotAcquired)
	f.lock(f.ctx, f.kind.get(a, f.name+"-other"))
	f.refused(hold.Context(), f.kind.get(a, f.name+"-other"), leash.ErrNotAcquired)
}

func finishedHoldCompetes(f *fixture) {
	client := f.client()
	finished := f.lock(f.ctx, f.get(client))
	ctx := context.WithoutCancel(finished.Context())
	f.ok(finished.Unlock())
	stranger := f.lock(f.ctx, f.get(client))
	f.refused(ctx, f.get(client), leash.ErrNotAcquired)
	f.ok(stranger.Unlock())
	f.ok(f.lock(ctx, f.get(client)).Unlock())
}
