package products

import (
	"context"
	"fmt"
	"sync"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// awkwardNames have braces that put Java's keys for them in other slots.
var awkwardNames = []string{"a", "b", "{tag}c", "d}", "{e", "f{}", "g", "h"}

// lockers has, for each kind, a way to hold a name and a way to be kept out by that.
var lockers = map[string]func(c *leash.Client, name string) (holder, rival leash.Locker){
	"lock":     lockWith(),
	"fair":     lockWith(leash.Fair()),
	"fenced":   lockWith(leash.Fenced()),
	"redisson": lockWith(leash.RedissonTokens()),
	"mutex": func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetMutex(name, leash.Fenced()), c.GetMutex(name)
	},
	"read": func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetReadWriteLock(name).ReadLock(), c.GetReadWriteLock(name).WriteLock()
	},
	"write": func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetReadWriteLock(name).WriteLock(), c.GetReadWriteLock(name).ReadLock()
	},
	"semaphore": func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetSemaphore(name, 1), c.GetSemaphore(name, 1)
	},
	"multi": func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetMultiLock([]string{name, name + "2", name + "3"}), c.GetLock(name + "3")
	},
}

func lockWith(opts ...leash.LockOption) func(*leash.Client, string) (_, _ leash.Locker) {
	return func(c *leash.Client, name string) (_, _ leash.Locker) {
		return c.GetLock(name, opts...), c.GetLock(name, opts...)
	}
}

// keeper is a client that renews, and keeps count.
type keeper struct {
	*fixture
	*leash.Client
	holds map[*leash.Hold]leash.Locker // each with another client's rival

	mu       sync.Mutex
	renewed  map[string]int
	failures []error
}

func (f *fixture) keeper(opts ...leash.Option) *keeper {
	k := &keeper{fixture: f, holds: map[*leash.Hold]leash.Locker{}, renewed: map[string]int{}}
	k.Client = f.client(append(opts, leash.WithLease(crowdLease), leash.WithObserver(func(_ context.Context, e leash.Event) {
		k.mu.Lock()
		defer k.mu.Unlock()
		switch {
		case e.Op == "release":
			delete(k.renewed, e.Name)
		case e.Err != nil:
			k.failures = append(k.failures, fmt.Errorf("%s %s: %w", e.Op, e.Name, e.Err))
		default:
			k.renewed[e.Name]++
		}
	}))...)
	return k
}

// holdEveryKind takes each of the names once for each kind.
func (k *keeper) holdEveryKind(other *leash.Client, names ...string) {
	k.Helper()
	for kind, get := range lockers {
		for _, name := range names {
			holder, _ := get(k.Client, kind+name)
			_, rival := get(other, kind+name)
			k.holds[k.lock(holder)] = rival
		}
	}
}

// awaitRenewals waits until all holds have been renewed twice more, and allows no failure on the way.
func (k *keeper) awaitRenewals() {
	k.Helper()
	k.mu.Lock()
	for name := range k.renewed {
		k.renewed[name] = 0
	}
	k.mu.Unlock()
	redistest.Eventually(k, "two renewals of each hold", func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		if len(k.failures) > 0 {
			k.Fatalf("%d failures, the first: %v", len(k.failures), k.failures[0])
		}
		for _, count := range k.renewed {
			if count < 2 {
				return false
			}
		}
		return true
	})
}

// handOver shows that each hold keeps its rival out until it is unlocked.
func (k *keeper) handOver() {
	k.Helper()
	var rivals sync.WaitGroup
	defer rivals.Wait()
	for hold, rival := range k.holds {
		k.is(errorOf(rival.TryLock(k.ctx)), leash.ErrNotAcquired)
		rivals.Go(func() {
			if err := rival.Do(k.ctx, func(context.Context) error { return nil }); err != nil {
				k.Error(err)
			}
		})
		k.ok(hold.Unlock())
	}
}

// everythingWorks uses each kind of lock and sequence, with no option for the server.
func (f *fixture) everythingWorks(names []string, opts ...leash.Option) {
	f.Helper()
	k, other := f.keeper(opts...), f.client(opts...)
	k.holdEveryKind(other, names...)
	k.awaitRenewals()
	k.handOver()
	a := f.client(opts...)
	for _, name := range names {
		f.sequencesWork(a, other, name)
	}

	latch := a.GetCountDownLatch("latch")
	f.ok(errorOf(latch.TrySetCount(f.ctx, 1)))
	opened := make(chan error, 1)
	go func() { opened <- other.GetCountDownLatch("latch").Wait(f.ctx) }()
	f.ok(latch.CountDown(f.ctx))
	f.ok(<-opened)
}

func (f *fixture) sequencesWork(a, b *leash.Client, name string) {
	f.Helper()
	for kind, opts := range map[string][]idgen.Option{
		"plain": nil, "striped": {idgen.Stripes(4), idgen.Block(1)}, "clocked": {idgen.ClockFloor()},
	} {
		// A counter that holds the last ID used is adopted, which takes a second key.
		f.ok(a.GetAtomicLong(kind+name).Set(f.ctx, 100))
		f.ok(a.GetIDGenerator(kind+name, opts...).AdvanceTo(f.ctx, 1))
		seen := map[int64]bool{}
		for range 5 {
			for _, c := range []*leash.Client{a, b} {
				id, err := c.GetIDGenerator(kind+name, opts...).Next(f.ctx)
				f.ok(err)
				equal(f, id > 100 && !seen[id], true)
				seen[id] = true
			}
		}
	}
	for _, c := range []*leash.Client{a, b} {
		f.ok(errorOf(c.GetIDGenerator("new" + name).Next(f.ctx)))
		f.ok(errorOf(c.GetIDGenerator("counted"+name, idgen.Start(1)).Next(f.ctx)))
	}
	f.ok(errorOf(a.GetOrderNumbers("orders" + name).Next(f.ctx)))
}

// token takes and releases a lock.
func (f *fixture) token(c *leash.Client, name string, source leash.LockOption) int64 {
	f.Helper()
	hold := f.lock(c.GetLock(name, source))
	token, _ := leash.Token(hold.Context(), name)
	f.ok(hold.Unlock())
	return token
}
