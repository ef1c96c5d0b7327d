package faults

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestOutageIsNeverErrNotAcquired(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		f.rival(f.client(), k, "n").lock()
		dead, mute := redistest.NewProxy(f, s.Addr), redistest.NewProxy(f, s.Addr)
		// Redis's last answer to these two is "held".
		afterDeath := f.seat(f.open(dead.URL()), k, "n", leash.MaxWait(5*time.Second)).wait()
		afterSilence := f.seat(f.open(mute.URL()), k, "n", leash.MaxWait(5*time.Second)).wait()
		mute.BlackHole()
		impatient := f.client(leash.WithOutageTimeout(briefly))
		s.Kill()

		f.outage(f.seat(impatient, k, "n").try())
		f.outage(receive(f, f.seat(impatient, k, "n").begin()).err)
		f.outage(receive(f, f.seat(f.client(), k, "n", leash.MaxWait(briefly)).begin()).err)
		f.outage(receive(f, afterDeath).err)
		f.outage(receive(f, afterSilence).err)
	})
}

func TestLocalFollowersGetTheLeadersOutage(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		f.rival(f.client(), k, "n").lock()
		proxy := redistest.NewProxy(f, s.Addr)
		own := f.seat(f.open(proxy.URL(), leash.WithOutageTimeout(2*time.Second)), k, "n")
		// One by one, they would need far longer than the test waits.
		waiters := []<-chan outcome{own.wait()}
		for range 100 {
			waiters = append(waiters, own.begin())
		}
		proxy.BlackHole()
		for _, waiter := range waiters {
			f.outage(receive(f, waiter).err)
		}
	})
}

// In these tests the client would wait for ever, so whatever returns was ended by its own limit.

func TestBlackHoleHonoursContextAndMaxWait(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		url := proxy.URL() + "?dial_timeout=1h&write_timeout=1h"
		connected, fresh := f.open(url), f.open(url)
		f.seat(connected, k, "n").passes()
		proxy.BlackHole()
		for _, c := range []*leash.Client{connected, fresh} {
			own := f.seat(c, k, "n")
			f.is(receive(f, own.within(briefly/5).begin()).err, context.DeadlineExceeded)
			f.is(receive(f, start(own.within(briefly/5).try)), context.DeadlineExceeded)
			f.outage(receive(f, f.seat(c, k, "n", leash.MaxWait(briefly)).begin()).err)

			own, cancel := own.cancellable()
			time.AfterFunc(briefly/5, cancel)
			f.is(receive(f, own.begin()).err, context.Canceled)
		}
		proxy.Heal()
		f.seat(fresh, k, "n").passes()
	})
}

func TestBlackHoleHonoursContextInACrowd(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	proxy := redistest.NewProxy(t, s.Addr)
	c := f.open(proxy.URL() + "?dial_timeout=1h&write_timeout=1h")
	f.ok(c.Ping(f.ctx))
	proxy.BlackHole()
	// Abandoned commands stay in rueidis's ring of 1,024, and a full ring ignores contexts.
	for range 5 {
		ctx, cancel := context.WithTimeout(f.ctx, briefly)
		var calls []<-chan error
		for range 400 {
			calls = append(calls, start(func() error { return c.Ping(ctx) }))
		}
		for _, call := range calls {
			f.is(receive(f, call), context.DeadlineExceeded)
		}
		cancel()
	}
	proxy.Heal()
	f.seat(c, lockKind, "n").passes()
}

func TestBlackHoleEndsTheHoldBeforeTheNextOwnerGetsIn(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		hold := f.seat(f.open(proxy.URL()+"?write_timeout=1h", leash.WithLease(shortLease)), k, "n").lock()
		ctx := hold.Context()
		proxy.BlackHole()
		next := f.rival(f.client(), k, "n").lock()
		f.is(context.Cause(ctx), leash.ErrLost)

		// The renewals that were held up arrive now, and must bring nothing back.
		proxy.Heal()
		f.isLost(hold)
		f.ok(next.Unlock())
		f.rival(f.client(), k, "n").isFree()
	})
}

func TestBlackHoleDoesNotHoldUpClose(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	s.AddReplica()
	for i, replicas := range []int{0, 1} {
		proxy := redistest.NewProxy(t, s.Addr)
		url := proxy.URL() + "?dial_timeout=1h&write_timeout=1h"
		c, fresh := f.open(url, leash.WithReplicaAck(replicas, forever)), f.open(url)
		var holds []*leash.Hold
		var waiters []<-chan outcome
		for _, k := range kinds {
			name := inSlot(k.name, i)
			holds = append(holds, f.seat(c, k, name).lock())
			waiters = append(waiters, f.rival(c, k, name).begin())
		}
		f.seat(f.client(), lockKind, inSlot("theirs", i)).lock()
		waiters = append(waiters, f.seat(c, lockKind, inSlot("theirs", i)).wait())
		proxy.BlackHole()
		conns := proxy.Conns()
		waiters = append(waiters, f.seat(c, lockKind, "free").begin(), f.seat(fresh, lockKind, "free").begin())
		f.eventually("a connection that hangs in its handshake", func() bool { return proxy.Conns() > conns })

		f.ok(receive(f, start(c.Close)))
		f.ok(receive(f, start(fresh.Close)))
		for _, hold := range holds {
			f.is(context.Cause(hold.Context()), leash.ErrClosed)
		}
		for _, waiter := range waiters {
			f.is(receive(f, waiter).err, leash.ErrClosed)
		}
	}
}
