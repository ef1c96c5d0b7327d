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
	. "github.com/leash/leash/internal/test/harness"
)

// TestConformance runs the contract of a lock over every kind and every setup.
func TestConformance(t *testing.T) {
	tests := Tests{}
	for name, test := range (Tests{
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
		"rights go by client and key":      rightsGoByClientAndKey,
		"a finished hold competes anew":    finishedHoldCompetes,
		"an unlock finds a forced release": unlockFindsForcedRelease,
	}) {
		tests.AddKinds(Kinds(Exclusive), name, test)
	}
	tests.AddKinds(Kinds(Exclusive, Reentrant), "nests in any order", nestsInAnyOrder)
	tests.AddKinds(Kinds(Exclusive, Reentrant), "siblings take turns", siblingsTakeTurns)
	tests.AddKinds(Kinds(Lockable), "any name works", func(f *Fixture) {
		f.Prefix = f.Key + ":"
		anyNameWorks(f)
	})
	RunOn(t, setups, tests)
}

func excludesStrangers(f *Fixture) {
	a, b := f.Client(), f.Client()
	handle := f.Get(a)
	hold := f.Lock(handle)
	f.Refused(f.Ctx, handle, leash.ErrNotAcquired)
	f.Refused(f.Ctx, f.Get(b), leash.ErrNotAcquired)
	f.Refused(leash.WithoutHolds(hold.Context()), handle, leash.ErrNotAcquired)
	f.OK(hold.Unlock())
	f.Caller(b, f.Kind, f.Key).IsFree()
	f.AwaitNothingLeft()
}

// race has 100 goroutines add one each to a counter, by a read and a later write.
func race(ctx context.Context, f *Fixture, lockers ...leash.Locker) {
	var counter atomic.Int64
	f.Crowd(100, func(_ context.Context, i int) error {
		return lockers[i%len(lockers)].Do(ctx, func(context.Context) error {
			seen := counter.Load()
			runtime.Gosched()
			counter.Store(seen + 1)
			return nil
		})
	}).Returns(nil)
	Equal(f, counter.Load(), 100)
}

func noUpdateIsLost(f *Fixture) {
	race(f.Ctx, f, f.Get(f.Client()))
	race(f.Ctx, f, f.Get(f.Client()), f.Get(f.Client()), f.Get(f.Client()))
	f.AwaitNothingLeft()
}

func unlocksOnce(f *Fixture) {
	client := f.Client()
	first := f.Lock(f.Get(client))
	f.OK(first.Unlock())
	f.Is(first.Context().Err(), context.Canceled)
	second := f.Lock(f.Get(client))
	f.Is(first.Unlock(), leash.ErrNotHeld)
	f.Refused(f.Ctx, f.Get(f.Client()), leash.ErrNotAcquired)
	NotYet(f, first.Lost())
	f.OK(second.Unlock())
}

func cancellingDoesNotRelease(f *Fixture) {
	ctx, cancel := context.WithCancel(f.Ctx)
	hold := f.Must(f.Get(f.Client(leash.WithLease(ShortLease))).Lock(ctx))
	cancel()
	f.Is(hold.Context().Err(), context.Canceled)
	f.WaitsInVain(f.Ctx, f.Get(f.Client(), leash.MaxWait(ShortLease*3/2)))
	NotYet(f, hold.Lost())
	f.OK(hold.Unlock())

	Equal(f, ErrorOf(f.Get(f.Client()).Lock(ctx)), context.Canceled)
	f.AwaitNothingLeft()
}

func messageWakesWaiter(f *Fixture) {
	hold := f.Lock(f.Get(f.Client(leash.WithLease(time.Hour))))
	waiting := Begin(f.Ctx, f.Get(f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(1)
	NotYet(f, waiting)
	f.HandOver(hold, waiting)
}

func expiryWakesWaiter(f *Fixture) {
	doomed := f.Client(leash.WithLease(ShortLease))
	f.Lock(f.Get(doomed))
	f.OK(doomed.Close())
	f.OK(f.Granted(Begin(f.Ctx, f.Get(f.Client(leash.WithoutRechecks())))).Unlock())
}

func quitterLeavesQueue(f *Fixture) {
	hold := f.Lock(f.Get(f.Client(leash.WithLease(time.Hour))))
	ctx, quit := context.WithCancel(f.Ctx)
	quitter := Begin(ctx, f.Get(f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(1)
	stayer := Begin(f.Ctx, f.Get(f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(2)
	quit()
	f.Is(Receive(f, quitter).Err, context.Canceled)
	f.HandOver(hold, stayer)
	f.AwaitNothingLeft()
}

func noProcessStarves(f *Fixture) {
	greedy, busy := f.Get(f.Client()), make(chan struct{})
	started := sync.OnceFunc(func() { close(busy) })
	f.Repeat(4, func(ctx context.Context, _ int) error {
		return greedy.Do(ctx, func(context.Context) error { started(); time.Sleep(time.Millisecond); return nil })
	})
	Receive(f, busy)
	modest := f.Caller(f.Client(), f.Kind, f.Key)
	for range 5 {
		modest.Passes()
	}
}

func lossReachesHolder(f *Fixture) {
	client := f.Client(leash.WithLease(ShortLease))
	hold := f.Lock(f.Get(client))
	ctx := hold.Context()
	waiting := Begin(f.Ctx, f.Get(client))
	f.Redis().Do("DEL", f.Key)

	next := f.Granted(waiting) // before the lost hold is unlocked
	if f.Kind.Permits == 0 {
		f.Is(context.Cause(ctx), leash.ErrLost) // a second exclusive grant proves the loss at once
	}
	Receive(f, hold.Lost())
	f.Is(context.Cause(ctx), leash.ErrLost)
	f.Is(ErrorOf(f.Get(client).Lock(ctx)), leash.ErrLost)
	f.Is(hold.Unlock(), leash.ErrLost)
	f.Is(hold.Unlock(), leash.ErrNotHeld)
	f.OK(next.Unlock())
}

func unlockFindsForcedRelease(f *Fixture) {
	hold := f.Lock(f.Get(f.Client()))
	f.Redis().Do("DEL", f.Key) // the multi-lock's other member stays
	next := f.Lock(kindAlone(f).Get(f.Client(), f.Key))
	f.Is(hold.Unlock(), leash.ErrLost)
	f.OK(next.Unlock())
}

// kindAlone is the kind that takes the fixture's name and no other.
func kindAlone(f *Fixture) Kind {
	if f.Kind.Partner != nil {
		return LockKind
	}
	return f.Kind
}

func maxWait(f *Fixture) {
	holder, other := f.Client(), f.Client()
	f.OK(other.Ping(f.Ctx))
	hold := f.Lock(f.Get(holder, leash.MaxWait(2*time.Second)))
	for _, client := range []*leash.Client{holder, other} {
		for _, limit := range []time.Duration{0, 1300 * time.Millisecond} {
			start := time.Now()
			f.WaitsInVain(f.Ctx, f.Get(client, leash.MaxWait(limit)))
			Equal(f, time.Since(start) >= limit, true)
		}
	}
	f.OK(hold.Context().Err()) // it has outlived its own MaxWait
	f.OK(hold.Unlock())
	f.AwaitNothingLeft()
}

func maxWaiters(f *Fixture) {
	hold := f.Lock(f.Get(f.Client()))
	limited := f.Get(f.Client(), leash.MaxWaiters(2))
	results := make(chan error, 5)
	for range 5 {
		go func() { results <- limited.Do(f.Ctx, Nothing) }()
	}
	for range 3 {
		f.Is(Receive(f, results), leash.ErrNotAcquired)
	}
	NotYet(f, results)
	f.OK(hold.Unlock())
	f.OK(Receive(f, results))
	f.OK(Receive(f, results))
}

func fixedLease(f *Fixture) {
	start := time.Now()
	hold := f.Lock(f.Get(f.Client(), leash.FixedLease(ShortLease)))
	next := f.Granted(Begin(f.Ctx, f.Get(f.Client())))
	f.Is(context.Cause(hold.Context()), leash.ErrLost)
	Equal(f, time.Since(start) > ShortLease*9/10, true)
	f.Is(hold.Unlock(), leash.ErrLost)
	f.OK(next.Unlock())
}

func maxHold(f *Fixture) {
	const limit = ShortLease * 3 / 2
	start := time.Now()
	hold := f.Lock(f.Get(f.Client(leash.WithLease(ShortLease)), leash.MaxHold(limit)))
	waiting := Begin(f.Ctx, f.Get(f.Client()))
	Receive(f, hold.Lost())
	Equal(f, time.Since(start) >= limit, true)
	f.OK(f.Granted(waiting).Unlock())
}

func do(f *Fixture) {
	client := f.Client()
	lock := f.Get(client)
	failure := errors.New("out of stock")
	Equal(f, lock.Do(f.Ctx, func(context.Context) error { return failure }), failure)
	f.Is(lock.Do(f.Ctx, nil), leash.ErrInvalid)
	func() {
		defer func() { Equal(f, recover(), "boom") }()
		_ = lock.Do(f.Ctx, func(context.Context) error { panic("boom") })
	}()
	f.AwaitNothingLeft()

	err := lock.Do(f.Ctx, func(context.Context) error { f.Redis().Do("DEL", f.Key); return nil })
	f.Is(err, leash.ErrLostAfterSuccess)
	Equal(f, errors.Is(err, leash.ErrLost), false)

	err = lock.Do(f.Ctx, func(ctx context.Context) error {
		f.Frees(f.Kind.Admin(client, f.Key))
		return ctx.Err()
	})
	f.Is(err, leash.ErrLost)
	f.Is(err, context.Canceled)
}

func statusAndForceUnlock(f *Fixture) {
	const label = "billing#7: 订单:write"
	operator := f.Kind.Admin(f.Client(), f.Key)
	status := f.Status(operator)
	Equal(f, status.Locked || status.TTL != 0 || len(status.Holders) != 0, false)
	freed, err := operator.ForceUnlock(f.Ctx)
	f.OK(err)
	Equal(f, freed, false)

	start := time.Now()
	f.Lock(f.Get(f.Client(leash.WithLabel(label), leash.WithLease(time.Hour))))
	status = f.Status(operator)
	Equal(f, status.Locked && status.TTL > 50*time.Minute && status.TTL <= time.Hour, true)
	Equal(f, len(status.Holders), 1)
	asked := status.Holders[0].Asked
	Equal(f, status.Holders[0], leash.Holder{Owner: status.Holders[0].Owner, Label: label, Count: max(f.Kind.Permits, 1), Asked: asked})
	Equal(f, asked.After(start.Add(-time.Millisecond)) && asked.Before(time.Now()), true)

	waiting := Begin(f.Ctx, kindAlone(f).Get(f.Client(leash.WithoutRechecks()), f.Key))
	f.AwaitQueue(1)
	f.Frees(operator)
	f.OK(f.Granted(waiting).Unlock())
}

func shutdownDrains(f *Fixture) {
	client := f.Client(leash.WithLease(ShortLease))
	hold := f.Lock(f.Get(client))
	waiting := Begin(f.Ctx, f.Get(client))
	done := Go(func() error { return client.Shutdown(f.Ctx) })
	f.Is(Receive(f, waiting).Err, leash.ErrClosed)
	f.Refused(f.Ctx, client.GetLock(f.Key+"-new"), leash.ErrClosed)

	f.WaitsInVain(f.Ctx, f.Get(f.Client(), leash.MaxWait(ShortLease*3/2))) // still renewed
	if Reentrant(f.Kind) {
		f.OK(f.Must(f.Get(client).Lock(hold.Context())).Unlock())
	}
	NotYet(f, done)
	f.OK(hold.Unlock())
	f.OK(Receive(f, done))
	f.Is(client.Ping(f.Ctx), leash.ErrClosed)
	f.AwaitNothingLeft()
}

func closeLetsHoldsExpire(f *Fixture) {
	client := f.Client()
	hold := f.Lock(f.Get(client))
	ended, cancel := context.WithCancel(f.Ctx)
	cancel()
	f.Is(client.Shutdown(ended), context.Canceled)
	Receive(f, hold.Lost())
	f.Is(context.Cause(hold.Context()), leash.ErrClosed)
	f.Is(hold.Unlock(), leash.ErrClosed)
	f.Refused(f.Ctx, f.Get(client), leash.ErrClosed)
	f.Refused(f.Ctx, f.Get(f.Client()), leash.ErrNotAcquired)
}

func badInputChangesNothing(f *Fixture) {
	client := f.Client()
	for _, option := range []leash.LockOption{
		nil, leash.FixedLease(0), leash.FixedLease(30), leash.FixedLease(1<<63 - 1), leash.MaxHold(-time.Second),
		leash.MaxWait(-1), leash.MaxWaiters(-1), leash.RecheckEvery(0),
	} {
		f.Refused(f.Ctx, f.Get(client, option, leash.MaxHold(time.Hour)), leash.ErrInvalid)
	}
	for _, name := range []string{"", strings.Repeat("n", 1025)} {
		f.Refused(f.Ctx, f.Kind.Get(client, name), leash.ErrInvalid)
	}
	f.AwaitNothingLeft()

	for _, write := range [][]string{
		{"SET", f.Key, "42"}, {"RPUSH", f.Key, "job"}, {"HSET", f.Key, "user", "ann"},
		{"HSET", f.Key, "visits", "3"}, {"ZADD", f.Key, "1", "ann"},
	} {
		f.Redis().Do(write...)
		f.Is(ErrorOf(f.Get(client).Lock(f.Ctx)), leash.ErrInvalid)
		f.Is(ErrorOf(f.Kind.Admin(client, f.Key).Status(f.Ctx)), leash.ErrInvalid)
		f.Is(ErrorOf(f.Kind.Admin(client, f.Key).ForceUnlock(f.Ctx)), leash.ErrInvalid)
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		Equal(f, f.Redis().Int("DEL", f.Key), 1)
		f.AwaitNothingLeft()
	}
}

// Only without a prefix can a key begin with a brace. The kinds then have the same keys, so they take turns.
func TestAnyNameWorksOnAClusterWithoutAPrefix(t *testing.T) {
	t.Parallel()
	shared := Cluster.New(t)
	for _, k := range Kinds(Lockable) {
		t.Run(k.Name, func(t *testing.T) {
			f := shared.For(t)
			f.Kind = k
			f.Flush()
			anyNameWorks(f)
		})
	}
}

// All the names are held at once, so two that collide would block each other.
func anyNameWorks(f *Fixture) {
	a, b := f.Client(leash.WithLease(time.Hour)), f.Client(leash.WithoutRechecks())
	var holds []*leash.Hold
	var waiters []<-chan Outcome
	for _, name := range []string{
		"a", "{a}", "{{a}}", "a{}b", "{}", "}{", "{", "}", "{a", "a}", "a{b", "a}b", "a b", "订单", "a\x00", "a\x00b", "\xff*?", "\xff\r\n",
		strings.Repeat("n", 1000), strings.Repeat("{", 1000),
	} {
		holder := f.Caller(a, f.Kind, name)
		holds = append(holds, f.Must(holder.Locker.TryLock(holder.Ctx)))
		waiters = append(waiters, f.Rival(b, f.Kind, name).Wait())
	}
	NotYet(f, waiters[0])
	for i, hold := range holds {
		Equal(f, len(waiters[i]), 0)
		f.HandOver(hold, waiters[i])
	}
}

func depthOf(f *Fixture, c *leash.Client) (depth int) {
	for _, holder := range f.Status(f.Kind.Admin(c, f.Key)).Holders {
		depth += holder.Count
	}
	return depth
}

func nestsInAnyOrder(f *Fixture) {
	client := f.Client()
	for _, order := range [][]int{{2, 1, 0}, {0, 1, 2}, {1, 0, 2}, {1, 2, 0}} {
		var holds []*leash.Hold
		for ctx := f.Ctx; len(holds) < 3; ctx = holds[len(holds)-1].Context() {
			holds = append(holds, f.Must(f.Get(client).Lock(ctx)))
			Equal(f, depthOf(f, client), len(holds))
		}
		for unlocked, i := range order {
			f.Refused(f.Ctx, f.Get(client), leash.ErrNotAcquired)
			f.OK(holds[i].Unlock())
			Equal(f, depthOf(f, client), 2-unlocked)
		}
	}
	f.AwaitNothingLeft()
}

func siblingsTakeTurns(f *Fixture) {
	client := f.Client()
	outer := f.Lock(f.Get(client))
	race(outer.Context(), f, f.Get(client))

	inner := f.Must(f.Get(client).Lock(outer.Context()))
	f.Refused(outer.Context(), f.Get(client), leash.ErrNotAcquired)
	f.Is(ErrorOf(f.Get(client, leash.MaxWait(AWhile)).Lock(outer.Context())), leash.ErrNotAcquired)
	sibling := Begin(outer.Context(), f.Get(client))
	NotYet(f, sibling)
	f.HandOver(inner, sibling)
	Equal(f, depthOf(f, client), 1)
	f.OK(outer.Unlock())
}

func rightsGoByClientAndKey(f *Fixture) {
	a, b := f.Client(), f.Client()
	hold := f.Lock(f.Get(a))
	f.Refused(hold.Context(), f.Get(b), leash.ErrNotAcquired)
	f.Lock(f.Kind.Get(a, f.Key+"-other"))
	f.Refused(hold.Context(), f.Kind.Get(a, f.Key+"-other"), leash.ErrNotAcquired)
}

func finishedHoldCompetes(f *Fixture) {
	client := f.Client()
	finished := f.Lock(f.Get(client))
	ctx := context.WithoutCancel(finished.Context())
	f.OK(finished.Unlock())
	stranger := f.Lock(f.Get(client))
	f.Refused(ctx, f.Get(client), leash.ErrNotAcquired)
	f.OK(stranger.Unlock())
	f.OK(f.Must(f.Get(client).Lock(ctx)).Unlock())
}

func TestReleaseBetweenFailedTryAndSleep(t *testing.T) {
	tests := Tests{}
	tests.AddKinds(Kinds(Exclusive), "wakes the waiter", func(f *Fixture) {
		proxy := f.Proxy()
		holder, waiter := f.Client(leash.WithLease(time.Hour)), f.Open(proxy.URL(), leash.WithoutRechecks())
		for range 2 { // first before the waiter has subscribed, then after
			hold := f.Lock(f.Get(holder))
			refused, deliver := proxy.HoldReply(SHA(f.Kind.Scripts + "acquire"))
			waiting := Begin(f.Ctx, f.Get(waiter))
			Receive(f, refused)
			f.OK(hold.Unlock())
			deliver()
			f.OK(f.Granted(waiting).Unlock())
		}
	})
	RunOn(t, SingleServers, tests)
}
