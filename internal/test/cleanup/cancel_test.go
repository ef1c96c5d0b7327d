package cleanup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) { Main(m) }

// It counts goroutines, so it is not parallel.
func TestCancelledCallsLeaveNothing(t *testing.T) {
	EachHandOffKindInTurn(t, func(f *Fixture) {
		proxy := f.Proxy()
		clients := []*leash.Client{f.Open(proxy.URL()), f.Open(proxy.URL())}
		for i, client := range clients { // this starts the subscribers, which stay
			f.HandOver(f.Lock(f.Get(clients[1-i])), f.Caller(client, f.Kind, f.Key).Wait())
		}
		f.Eventually("both to subscribe", func() bool { return proxy.Conns() == 4 })
		goroutines := runtime.NumGoroutine()

		calls := 500
		if f.Server == nil {
			calls = 150 // miniredis's scripts are slow
		}
		f.Crowd(20, func(_ context.Context, caller int) error {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for call := range calls {
				ctx, cancel := context.WithCancel(f.Ctx)
				timer := time.AfterFunc(time.Duration(random.Int64N(1<<(10+random.IntN(13)))), cancel)
				hold, err := f.Kind.Get(clients[caller%2], fmt.Sprint("name", random.IntN(10))).Lock(ctx)
				if err == nil {
					err = hold.Unlock()
				}
				timer.Stop()
				cancel()
				if err != nil && !errors.Is(err, context.Canceled) {
					return err
				}
				// A cancelled call does not wait for its answer. A server that fell far behind would lose
				// its connection, and what was on it would be left to expire.
				if call%5 == 0 && clients[caller%2].Ping(f.Ctx) != nil {
					return errors.New("the server fell behind")
				}
			}
			return nil
		}).Returns(nil)

		start := time.Now()
		f.AwaitNoKeys()
		Between(f, "the time until the keys went", time.Since(start), 0, 10*time.Second) // so they did not expire
		f.Eventually("the goroutines to end", func() bool { return runtime.NumGoroutine() <= goroutines+2 })
		for _, client := range clients {
			f.OK(client.Shutdown(f.Ctx)) // it would wait for a grant that was still being renewed
		}
	})
}

func TestAbandonedAcquireIsReleased(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		// WAIT travels on another connection, which has no order with the clean-up's.
		f.Server.AddReplica()
		for _, replicas := range []int{0, 1} {
			proxy := f.Proxy()
			abandonAcquire(f, k, proxy, f.Open(proxy.URL(), leash.WithReplicaAck(replicas, Patience)))
		}
	})
}

func TestDirectAcquireIsNotOvertakenByItsCleanUp(t *testing.T) { EachLockerAlone(t, abandonAcquire) }

// abandonAcquire cancels a Lock whose request is on its way, and requires that the late grant is released.
func abandonAcquire(f *Fixture, k Kind, proxy *redistest.Proxy, c *leash.Client) {
	own, cancel := f.Caller(c, k, "n").Cancellable()
	f.Loaded(k.Scripts + "release")
	held, deliver := proxy.HoldRequest(f.Loaded(k.Scripts + "acquire"))
	abandoned := own.Begin()
	Receive(f, held)
	cancel()
	f.Is(Receive(f, abandoned).Err, context.Canceled)

	before := f.Server.Calls("evalsha")
	deliver()
	f.Eventually("the acquire and its clean-up to run", func() bool { return f.Server.Calls("evalsha") >= before+2 })
	f.Rival(f.Client(), k, "n").IsFree()
}

func TestAcquireThatOutlivesItsConnectionExpires(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		own, rival := f.Caller(f.Open(proxy.URL(), leash.WithLease(FaultLease)), k, "n"), f.Rival(f.Client(), k, "n")
		held, deliver := proxy.HoldRequest(f.Loaded(k.Scripts + "acquire"))
		repeated := own.Begin()
		Receive(f, held)
		proxy.Cut()
		f.OK(f.Granted(repeated).Unlock())

		before := f.Server.Calls("evalsha")
		deliver()
		f.Eventually("the stray acquire to run", func() bool { return f.Server.Calls("evalsha") > before })
		rival.Passes() // nobody renews the stray grant
	})
}

func TestAcquireThatFailsAfterItsFirstWriteLeavesNothing(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	f.Restrict("&app:* -pexpire")
	f.IsOutage(f.Caller(f.Client(), LockKind, "n").Try())
	Equal(f, s.Calls("hset") > 0, true)
	f.AwaitNoKeys()
}

// An entry that is made for a waiter just after its grant would block the queue until it expired.
func TestFairLeavesNoEntryForAServedWaiter(t *testing.T) {
	f, _ := StartRedis(t)
	f.ReportOutages()
	lock := f.Client().GetLock("a", leash.Fair(), leash.MaxWait(2*time.Second))
	f.Crowd(2, func(ctx context.Context, _ int) (err error) {
		for i := 0; i < 2000 && err == nil; i++ {
			err = lock.Do(ctx, Nothing)
		}
		return err
	}).Returns(nil)
}

func TestLostMultiLockDoesNotKeepAReenteredMember(t *testing.T) {
	t.Parallel()
	f, _ := StartRedis(t)
	c := f.Client(leash.WithLease(LoadLease))
	outer := f.Lock(c.GetLock("a"))
	both := f.Must(c.GetMultiLock([]string{"a", "b"}).Lock(outer.Context()))
	f.OK(ErrorOf(c.GetLock("b").ForceUnlock(f.Ctx)))
	f.Is(context.Cause(both.Context()), leash.ErrLost)
	f.OK(outer.Context().Err())
	f.OK(outer.Unlock())
	f.AwaitNoKeys()
}
