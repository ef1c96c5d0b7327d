package trueerrors

import (
	"context"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) { Main(m) }

func TestOutageIsNeverErrNotAcquired(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		f.Rival(f.Client(), k, "n").Lock()
		dead, mute := f.Proxy(), f.Proxy()
		// Redis's last answer to these two is "held".
		afterDeath := f.Caller(f.Open(dead.URL()), k, "n", leash.MaxWait(5*time.Second)).Wait()
		afterSilence := f.Caller(f.Open(mute.URL()), k, "n", leash.MaxWait(5*time.Second)).Wait()
		mute.BlackHole()
		impatient := f.Client(leash.WithOutageTimeout(Briefly))
		f.Server.Kill()

		f.IsOutage(f.Caller(impatient, k, "n").Try())
		f.IsOutage(f.Caller(impatient, k, "n").Fails())
		f.IsOutage(f.Caller(f.Client(), k, "n", leash.MaxWait(Briefly)).Fails())
		f.IsOutage(Receive(f, afterDeath).Err)
		f.IsOutage(Receive(f, afterSilence).Err)
	})
}

func TestLocalFollowersGetTheLeadersOutage(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		f.Rival(f.Client(), k, "n").Lock()
		proxy := f.Proxy()
		own := f.Caller(f.Open(proxy.URL(), leash.WithOutageTimeout(2*time.Second)), k, "n")
		// One by one, they would need far longer than the test waits.
		waiters := []<-chan Outcome{own.Wait()}
		for range 100 {
			waiters = append(waiters, own.Begin())
		}
		proxy.BlackHole()
		for _, waiter := range waiters {
			f.IsOutage(Receive(f, waiter).Err)
		}
	})
}

// The client would wait for ever, so whatever returns was ended by its own limit.
func TestBlackHoleHonoursContextAndMaxWait(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		url := proxy.URL() + "?dial_timeout=1h&write_timeout=1h"
		connected, fresh := f.Open(url), f.Open(url)
		f.Caller(connected, k, "n").Passes()
		proxy.BlackHole()
		for _, c := range []*leash.Client{connected, fresh} {
			own := f.Caller(c, k, "n")
			f.Is(own.Within(Briefly/5).Fails(), context.DeadlineExceeded)
			f.Is(Receive(f, Go(own.Within(Briefly/5).Try)), context.DeadlineExceeded)
			f.IsOutage(f.Caller(c, k, "n", leash.MaxWait(4*Briefly)).Fails())

			own, cancel := own.Cancellable()
			time.AfterFunc(Briefly/5, cancel)
			f.Is(own.Fails(), context.Canceled)
		}
		proxy.Heal()
		f.Caller(fresh, k, "n").Passes()
	})
}

func TestConnectingCountsTowardsTheOutageTimeout(t *testing.T) {
	for name, call := range map[string]func(*Virtual) error{
		"Allow":       func(v *Virtual) error { return ErrorOf(v.Subject.GetRateLimiter("n", 1, time.Second).Allow(v.Ctx)) },
		"CountDown":   func(v *Virtual) error { return v.Subject.GetCountDownLatch("n").CountDown(v.Ctx) },
		"ForceUnlock": func(v *Virtual) error { return ErrorOf(v.Subject.GetLock("n").ForceUnlock(v.Ctx)) },
	} {
		InVirtualTime(t, name, func(v *Virtual) {
			v.OK(v.Client().Ping(v.Ctx)) // This starts the server. The client under test has yet to connect.
			Outages["refused"](v, true)
			v.Mini.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
				if command == "EVALSHA" {
					peer.WriteError("READONLY not yet")
				}
				return command == "EVALSHA"
			})
			time.AfterFunc(5*time.Second, func() { Outages["refused"](v, false) })
			start := time.Now()
			err := call(v)
			v.IsOutage(err)
			v.Mentions(err, "READONLY")
			Between(v, "the time until it gave up", time.Since(start), 8*time.Second, 10*time.Second)
		})
	}
}

func TestBlackHoleHonoursContextInACrowd(t *testing.T) {
	t.Parallel()
	f, _ := StartRedis(t)
	proxy := f.Proxy()
	c := f.Open(proxy.URL() + "?dial_timeout=1h&write_timeout=1h")
	f.OK(c.Ping(f.Ctx))
	proxy.BlackHole()
	// Abandoned commands stay in rueidis's ring of 1,024, and a full ring ignores contexts.
	for range 5 {
		ctx := f.Within(f.Ctx, Briefly)
		pings := f.Crowd(400, func(context.Context, int) error { return c.Ping(ctx) })
		Receive(f, pings.Done)
		pings.Returns(context.DeadlineExceeded)
	}
	proxy.Heal()
	f.Caller(c, LockKind, "n").Passes()
}

func TestSlowDirectReleaseReportsALostLock(t *testing.T) {
	f, s := StartRedis(t)
	c := f.LoneCaller(f.URL, LockKind)
	hold := f.Caller(c, LockKind, "n").Lock()
	s.Do("DEL", "n")
	s.Do("CLIENT", "PAUSE", "200")
	f.Is(hold.Unlock(), leash.ErrLost)
}

func TestDirectReleaseAfterARedialReportsALostLock(t *testing.T) {
	f, s := StartRedis(t)
	address, empty := f.Proxy(), redistest.Start(t)
	c := f.LoneCaller(address.URL(), LockKind)
	hold := f.Caller(c, LockKind, "n").Lock()

	address.Retarget(empty.Addr)
	s.Follow(empty.Addr)
	f.OK(ErrorOf(c.GetIDGenerator("ids").Next(f.Ctx))) // is refused on the shared connection, and finds the new master
	f.Is(hold.Unlock(), leash.ErrLost)
}

// timesOut checks that the call gets the context's bare error, and its observer the cause.
func timesOut(ctx context.Context, v *Virtual, k Kind, cause error) {
	v.Helper()
	v.LastFailure.Store(nil)
	Equal(v, k.Do(v.Within(ctx, time.Second), v.Subject, "n", Nothing), context.DeadlineExceeded)
	Equal(v, v.LastFailure.Load().Err, context.DeadlineExceeded)
	Equal(v, v.LastFailure.Load().Cause, cause)
}

func TestCauseTellsContentionFromAnOutage(t *testing.T) {
	for _, k := range Kinds(Independent) {
		blocker := k
		if k.Shared {
			blocker = k.Opposite()
		}
		InVirtualTime(t, k.Name+"/contention", func(v *Virtual) {
			for _, holder := range []*leash.Client{v.Client(), v.Subject} {
				_ = blocker.Do(v.Ctx, holder, "n", func(context.Context) error {
					timesOut(v.Ctx, v, k, leash.ErrNotAcquired)
					return context.Canceled // a once keeps no result
				})
			}
			Equal(v, v.LastFailure.Load() != nil, true)
		})
		for outage, setDown := range Outages {
			InVirtualTime(t, k.Name+"/"+outage, func(v *Virtual) {
				v.OK(v.Subject.Ping(v.Ctx))
				setDown(v, true)
				timesOut(v.Ctx, v, k, leash.ErrUnavailable)
			})
		}
	}
}

func TestCauseOfANestedCall(t *testing.T) {
	for _, k := range Kinds(Exclusive, Reentrant) {
		for outage, setDown := range Outages {
			InVirtualTime(t, k.Name+"/"+outage, func(v *Virtual) {
				v.OK(k.Do(v.Ctx, v.Subject, "n", func(ctx context.Context) error {
					setDown(v, true)
					defer setDown(v, false)
					timesOut(ctx, v, k, leash.ErrUnavailable)
					return nil
				}))
			})
		}
		InVirtualTime(t, k.Name+"/behind a sibling", func(v *Virtual) {
			v.OK(k.Do(v.Ctx, v.Subject, "n", func(outer context.Context) error {
				return k.Do(outer, v.Subject, "n", func(context.Context) error {
					timesOut(outer, v, k, leash.ErrNotAcquired)
					return nil
				})
			}))
		})
	}
}

func TestOtherFailuresHaveNoCause(t *testing.T) {
	for _, k := range Kinds(Independent) {
		if k.Layout == "election" {
			continue // a candidate whose context has ended makes no attempt, so there is no event
		}
		InVirtualTime(t, k.Name+"/ended before", func(v *Virtual) {
			Equal(v, k.Do(v.Within(v.Ctx, 0), v.Subject, "n", Nothing), context.DeadlineExceeded)
			Equal(v, v.LastFailure.Load().Cause, nil)
		})
	}
	InVirtualTime(t, "MaxWait", func(v *Virtual) {
		v.Lock(v.Subject.GetLock("n"))
		v.Is(v.Subject.GetLock("n", leash.MaxWait(time.Second)).Do(v.Ctx, Nothing), leash.ErrNotAcquired)
		Equal(v, v.LastFailure.Load().Cause, nil)
	})
}

func TestCauseOfALimitersCall(t *testing.T) {
	for outage, setDown := range Outages {
		InVirtualTime(t, outage, func(v *Virtual) {
			limiter := v.Subject.GetRateLimiter("n", 1, time.Hour)
			v.OK(limiter.Wait(v.Ctx))
			Equal(v, limiter.Wait(v.Within(v.Ctx, 0)), context.DeadlineExceeded)
			Equal(v, v.LastFailure.Load().Cause, nil)

			ctx, cancel := context.WithCancel(v.Ctx)
			time.AfterFunc(time.Second, cancel)
			Equal(v, limiter.Wait(ctx), context.Canceled)
			Equal(v, v.LastFailure.Load().Cause, leash.ErrNotAcquired)

			setDown(v, true)
			Equal(v, ErrorOf(limiter.Allow(v.Within(v.Ctx, time.Second))), context.DeadlineExceeded)
			Equal(v, v.LastFailure.Load().Cause, leash.ErrUnavailable)
		})
	}
}
