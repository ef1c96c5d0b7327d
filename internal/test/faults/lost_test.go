package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// loaded returns the text by which a trap knows the script. Loading it keeps NOSCRIPT from springing the trap.
func loaded(s *redistest.Server, script string) string {
	return s.Text("SCRIPT", "LOAD", scripts.Load(script).Source)
}

func TestLostAcquireReply(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		survivesLostAcquireReply(f, s, k, proxy, f.open(proxy.URL()))
	})
}

func survivesLostAcquireReply(f *fixture, s *redistest.Server, k kind, proxy *redistest.Proxy, c *leash.Client) {
	own, rival := f.seat(c, k, "n"), f.rival(f.client(), k, "n")
	dropped := proxy.DropReply(loaded(s, k.acquire))
	hold := own.lock()
	receive(f, dropped)
	rival.isKeptOut()
	f.ok(hold.Unlock())
	rival.isFree()
}

func TestLostReentryReply(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		if k.recount == "" {
			f.Skip("this kind is not reentrant")
		}
		proxy := redistest.NewProxy(f, s.Addr)
		own, rival := f.seat(f.open(proxy.URL()), k, "n"), f.rival(f.client(), k, "n")
		deepest := func() (depth string) {
			for field, count := range s.Hash("n") {
				if field != "mode" {
					depth = max(depth, count)
				}
			}
			return depth
		}
		outer := own.lock()

		dropped := proxy.DropReply(loaded(s, k.recount))
		inner := own.under(outer.Context()).lock()
		receive(f, dropped)
		equal(f, deepest(), "2")

		dropped = proxy.DropReply(loaded(s, k.recount))
		f.ok(inner.Unlock())
		receive(f, dropped)
		equal(f, deepest(), "1")
		rival.isKeptOut()

		f.ok(outer.Unlock())
		rival.isFree()
	})
}

func TestLostRenewalReply(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		surviveRenewalFault(f, s, k, (*redistest.Proxy).DropReply)
	})
}

func TestOneRenewalFails(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		surviveRenewalFault(f, s, k, (*redistest.Proxy).DropRequest)
	})
}

func surviveRenewalFault(f *fixture, s *redistest.Server, k kind, trap func(*redistest.Proxy, string) <-chan struct{}) {
	proxy := redistest.NewProxy(f, s.Addr)
	c, renewals := f.renewing(proxy.URL(), shortLease)
	own, rival := f.seat(c, k, "n"), f.rival(f.client(), k, "n")
	dropped := trap(proxy, loaded(s, k.renew))
	hold := own.lock()
	receive(f, dropped)
	renewals.await(f, time.Now(), "n", hold)
	rival.isKeptOut()
	f.ok(hold.Unlock())
	rival.isFree()
}

func TestLostReleaseReply(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		hold := f.seat(f.open(proxy.URL()), k, "n").lock()
		held, _ := proxy.HoldReply(loaded(s, k.release))
		unlocked := start(hold.Unlock)
		receive(f, held)

		// The next owner is in before the release is repeated.
		next := f.rival(f.client(), k, "n").lock()
		proxy.Cut()
		f.ok(receive(f, unlocked))
		f.seat(f.client(), k, "n").isKeptOut()
		f.ok(next.Unlock())
	})
}

func TestGrantDelayedPastItsLease(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		own := f.seat(f.open(proxy.URL()), k, "n", leash.FixedLease(briefly), leash.MaxWait(0))
		held, deliver := proxy.HoldReply(loaded(s, k.acquire))
		late := own.begin()
		receive(f, held)

		next := f.rival(f.client(), k, "n").lock() // once the lease has run out
		deliver()
		f.is(receive(f, late).err, leash.ErrNotAcquired)
		f.ok(next.Unlock())
	})
}

func TestAbandonedAcquireIsReleased(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		// WAIT travels on another connection, which has no order with the clean-up's.
		s.AddReplica()
		for _, replicas := range []int{0, 1} {
			proxy := redistest.NewProxy(f, s.Addr)
			own, cancel := f.seat(f.open(proxy.URL(), leash.WithReplicaAck(replicas, patience)), k, "n").cancellable()
			rival := f.rival(f.client(), k, "n")
			loaded(s, k.release)
			held, deliver := proxy.HoldRequest(loaded(s, k.acquire))
			abandoned := own.begin()
			receive(f, held)
			cancel()
			f.is(receive(f, abandoned).err, context.Canceled)

			before := s.Calls("evalsha")
			deliver()
			f.eventually("the acquire and its clean-up to run", func() bool { return s.Calls("evalsha") >= before+2 })
			rival.isFree()
		}
	})
}

func TestAcquireThatOutlivesItsConnectionExpires(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		own, rival := f.seat(f.open(proxy.URL(), leash.WithLease(shortLease)), k, "n"), f.rival(f.client(), k, "n")
		held, deliver := proxy.HoldRequest(loaded(s, k.acquire))
		repeated := own.begin()
		receive(f, held)
		proxy.Cut()
		f.ok(f.granted(repeated).Unlock())

		before := s.Calls("evalsha")
		deliver()
		f.eventually("the stray acquire to run", func() bool { return s.Calls("evalsha") > before })
		rival.passes() // nobody renews the stray grant
	})
}

func TestLostReplyOfACallThatMustNotRepeat(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	proxy := redistest.NewProxy(t, s.Addr)
	c := f.open(proxy.URL())
	unknown := func(script string, call func() error) {
		t.Helper()
		sha := loaded(s, script)
		sent := proxy.Count(sha)
		proxy.DropReply(sha)
		err := call()
		f.is(err, leash.ErrUnknownOutcome)
		equal(f, errors.Is(err, leash.ErrUnavailable), false)
		f.ok(c.Ping(f.ctx))
		equal(f, sent(), 1)
	}

	latch := c.GetCountDownLatch("latch")
	unknown("latch/set", func() error { return errorOf(latch.TrySetCount(f.ctx, 3)) })
	unknown("latch/count_down", func() error { return latch.CountDown(f.ctx) })
	equal(f, s.Int("GET", "latch"), 2)

	other := f.client()
	for name, force := range map[string]func(context.Context) (bool, error){
		"lock":      c.GetLock("lock").ForceUnlock,
		"mutex":     c.GetMutex("mutex").ForceUnlock,
		"write":     c.GetReadWriteLock("write").ForceUnlock,
		"semaphore": c.GetSemaphore("semaphore", 1).ForceUnlock,
	} {
		k := map[string]kind{"lock": lockKind, "mutex": mutexKind, "write": writeKind, "semaphore": semaphoreKind}[name]
		hold := f.seat(other, k, name).lock()
		unknown("admin/force", func() error { return errorOf(force(f.ctx)) })
		f.is(hold.Unlock(), leash.ErrLost)
	}

	f.ok(c.Close())
	f.is(latch.CountDown(f.ctx), leash.ErrClosed) // never sent, so its outcome is known
}

func TestLostLatchCheckReply(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	proxy := redistest.NewProxy(t, s.Addr)
	latch := f.client().GetCountDownLatch("n")
	f.ok(errorOf(latch.TrySetCount(f.ctx, 1)))
	dropped := proxy.DropReply(loaded(s, "latch/closed"))
	waiter := f.open(proxy.URL())
	opened := start(func() error { return waiter.GetCountDownLatch("n").Wait(f.ctx) })
	receive(f, dropped)
	f.eventually("the waiter to listen", func() bool { return len(s.Strings("PUBSUB", "CHANNELS")) > 0 })
	equal(f, len(opened), 0)
	f.ok(latch.CountDown(f.ctx))
	f.ok(receive(f, opened))
}
