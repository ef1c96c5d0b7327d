package leash_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// oneByOne does not overlap its runs, so that a test that is not parallel can count goroutines.
func oneByOne(t *testing.T, test func(f *fixture, proxy *redistest.Proxy)) {
	for serverName, start := range map[string]func(*testing.T) server{"miniredis": startMiniredis, "standalone": startStandalone} {
		for _, kindName := range []string{"lock", "mutex"} {
			t.Run(serverName+"/"+kindName, func(t *testing.T) {
				f := newFixture(t, start(t))
				proxy := redistest.NewProxy(t, f.redis().Addr)
				f.kind, f.url = kinds[kindName], proxy.URL()
				test(f, proxy)
			})
		}
	}
}

func (f *fixture) script(step string) string {
	return scripts.Load(f.Name()[strings.LastIndex(f.Name(), "/")+1:] + "/" + step).SHA
}

func TestWaitersShareOneRecheck(t *testing.T) {
	t.Parallel()
	oneByOne(t, func(f *fixture, proxy *redistest.Proxy) {
		hold := f.lock(f.ctx, f.get(f.client()))
		lock := f.get(f.client())
		var waiters sync.WaitGroup
		tries, start := proxy.Count(f.script("acquire")), time.Now()
		for range 1000 {
			waiters.Go(func() {
				if err := lock.Do(f.ctx, func(context.Context) error { return nil }); err != nil {
					f.Error(err)
				}
			})
		}
		redistest.Eventually(f, "the leader has rechecked", func() bool { return tries() >= 4 })
		// One first try, and one when the subscription starts.
		if n, allowed := tries(), 2+int(time.Since(start).Seconds()); n > allowed {
			f.Errorf("%d tries in %v", n, time.Since(start))
		}
		f.ok(hold.Unlock())
		waiters.Wait()
	})
}

func TestCancelledCallsLeaveNothing(t *testing.T) {
	oneByOne(t, func(f *fixture, proxy *redistest.Proxy) {
		clients := []*leash.Client{f.client(), f.client()}
		for i, client := range clients { // starts the subscribers, which stay
			hold := f.lock(f.ctx, f.get(clients[1-i]))
			waiting := begin(f.ctx, f.get(client))
			f.awaitQueue(1)
			f.ok(hold.Unlock())
			f.ok(f.granted(waiting).Unlock())
		}
		redistest.Eventually(f, "both have subscribed", func() bool { return proxy.Conns() == 4 })
		goroutines := runtime.NumGoroutine()

		calls := 500
		if strings.Contains(f.Name(), "miniredis") {
			calls = 150 // its scripts are slow
		}
		var callers sync.WaitGroup
		for caller := range 20 {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				for call := range calls {
					ctx, cancel := context.WithCancel(f.ctx)
					timer := time.AfterFunc(time.Duration(random.Int64N(1<<(10+random.IntN(13)))), cancel)
					hold, err := f.kind.get(clients[caller%2], fmt.Sprint("name", random.IntN(10))).Lock(ctx)
					if err == nil {
						err = hold.Unlock()
					}
					if timer.Stop(); err != nil && !errors.Is(err, context.Canceled) {
						f.Error(err)
					}
					cancel()
					// A cancelled call does not wait for its answer. A server that fell far behind would lose
					// its connection, and what was on it would be left to expire.
					if call%5 == 0 && clients[caller%2].Ping(f.ctx) != nil {
						f.Error("the server fell behind")
					}
				}
			})
		}
		callers.Wait()

		start := time.Now()
		redistest.Eventually(f, "no key is left", func() bool { return len(f.redis().Keys()) == 0 })
		equal(f, time.Since(start) < 10*time.Second, true) // not by expiry
		redistest.Eventually(f, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= goroutines+2 })
		for _, client := range clients {
			f.ok(client.Shutdown(f.ctx)) // it would wait for a grant that was still being renewed
		}
	})
}

// It counts goroutines, so it is not parallel. The kinds share the wait instead.
func TestManyLocksAreRenewedInBatches(t *testing.T) {
	const lease = 4 * time.Second
	type load struct {
		*fixture
		proxy           *redistest.Proxy
		client          *leash.Client
		holds           []*leash.Hold
		calls, renewals func() int
	}
	for serverName, start := range map[string]func(*testing.T) server{"miniredis": startMiniredis, "standalone": startStandalone} {
		t.Run(serverName, func(t *testing.T) {
			locks := 10_000
			if serverName == "miniredis" {
				locks = 1_000 // its scripts are a hundred times slower under the race detector
			}
			loads := map[string]*load{"lock": {}, "mutex": {}}
			for kindName, l := range loads {
				l.fixture = newFixture(t, start(t))
				l.proxy = redistest.NewProxy(t, l.redis().Addr)
				l.kind, l.url = kinds[kindName], l.proxy.URL()
				l.client = l.fixture.client(leash.WithLease(lease))
				l.ok(l.client.Ping(l.ctx))
			}
			goroutines := runtime.NumGoroutine()
			for _, l := range loads {
				l.holds = l.lockMany(l.client, locks)
			}
			for kindName, l := range loads {
				l.calls = l.proxy.Count(scripts.Load(kindName + "/renew").SHA)
				l.renewals = l.proxy.Count("#") // there is one in each owner
			}
			time.Sleep(3 * lease)
			for kindName, l := range loads {
				equal(l.fixture, runtime.NumGoroutine() < goroutines+50, true)
				for _, hold := range l.holds {
					l.ok(hold.Context().Err())
				}
				equal(l.fixture, len(l.redis().Keys()), locks)
				t.Logf("%s: %d renewals in %d calls", kindName, l.renewals(), l.calls())
				equal(l.fixture, l.calls() > 0 && l.renewals()/l.calls() >= 100, true)
			}
		})
	}
}

func (f *fixture) lockMany(client *leash.Client, locks int) []*leash.Hold {
	holds, failures := make([]*leash.Hold, locks), make([]error, locks)
	var callers sync.WaitGroup
	for caller := range 10 {
		callers.Go(func() {
			for i := caller; i < locks; i += 10 {
				holds[i], failures[i] = f.kind.get(client, fmt.Sprint("name", i)).Lock(f.ctx)
			}
		})
	}
	callers.Wait()
	f.ok(cmp.Or(failures...))
	return holds
}
