package names

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestKindsRefuseEachOther(t *testing.T) {
	tests := Tests{
		"a once's result": func(f *Fixture) {
			home, away := f.Client(), f.Client()
			f.OK(ErrorOf(home.GetOnce(f.Key, time.Hour).Do(f.Ctx, func(context.Context) ([]byte, error) { return []byte("1"), nil })))
			refusesOtherLayouts(f, "once", home, away)
			result, err := away.GetOnce(f.Key, time.Hour).Do(f.Ctx, func(context.Context) ([]byte, error) { return []byte("2"), nil })
			f.OK(err)
			Equal(f, string(result), "1")
		},
		"a limiter's debt": func(f *Fixture) {
			c := f.Client()
			f.OK(c.GetRateLimiter(f.Key, 1, time.Hour).Wait(f.Ctx))
			refusesOtherLayouts(f, "rate limiter", c)
		},
	}
	// A waiter of the holder's layout stands in the queue, which all kinds of one name share.
	tests.AddKinds(Kinds(Independent), "held", func(f *Fixture) {
		home, away, waiter := f.Client(), f.Client(), f.Kind
		if waiter.Shared {
			waiter = waiter.Opposite()
		}
		var waiting <-chan error
		f.OK(f.Kind.Do(f.Ctx, home, f.Key, func(ctx context.Context) error {
			waiting = Go(func() error { return waiter.Do(f.Ctx, away, f.Key, Nothing) })
			f.AwaitQueue(1)
			refusesOtherLayouts(f, f.Kind.Layout, home, away)
			return ctx.Err()
		}))
		f.OK(Receive(f, waiting))
	})
	RunOn(t, EveryServer, tests)
}

// refusesOtherLayouts requires that the key is refused by every call for another layout, and left as it is.
func refusesOtherLayouts(f *Fixture, own string, clients ...*leash.Client) {
	before := contentOf(f)
	for _, c := range clients {
		for layout, calls := range callsByLayout(f, c) {
			for i := 0; i < len(calls) && layout != own; i++ {
				err := calls[i]()
				if !errors.Is(err, leash.ErrInvalid) || errors.Is(err, leash.ErrUnknownOutcome) {
					f.Errorf("call %d of the %s gave %v", i, layout, err)
				}
			}
		}
	}
	Equal(f, contentOf(f), before)
}

// callsByLayout returns the calls that c can make on the fixture's key, by the layout of the data that they expect.
func callsByLayout(f *Fixture, c *leash.Client) map[string][]func() error {
	latch, limiter, office := c.GetCountDownLatch(f.Key), c.GetRateLimiter(f.Key, 1, time.Hour), c.GetElection(f.Key)
	calls := map[string][]func() error{
		"latch": {
			func() error { return latch.CountDown(f.Ctx) }, func() error { return ErrorOf(latch.TrySetCount(f.Ctx, 1)) },
			func() error { return ErrorOf(latch.Count(f.Ctx)) }, func() error { return latch.Wait(f.Ctx) },
		},
		"rate limiter": {func() error { return ErrorOf(limiter.Allow(f.Ctx)) }, func() error { return limiter.Wait(f.Ctx) }},
		"sequence":     {func() error { return ErrorOf(c.GetIDGenerator(f.Key).Next(f.Ctx)) }},
		"once":         {func() error { return ErrorOf(c.GetOnce(f.Key, time.Hour).Forget(f.Ctx)) }},
		"election": {func() error { return ErrorOf(office.Leader(f.Ctx)) }, func() error {
			var yielded []error
			for _, err := range office.Watch(f.Ctx) {
				yielded = append(yielded, err)
			}
			Equal(f, len(yielded), 1)
			return yielded[0]
		}},
	}
	for _, k := range Kinds(Independent) {
		calls[k.Layout] = append(calls[k.Layout], func() error { return k.Do(f.Ctx, c, f.Key, Nothing) })
		if k.Admin != nil {
			calls[k.Layout] = append(calls[k.Layout],
				func() error { return ErrorOf(k.Admin(c, f.Key).Status(f.Ctx)) },
				func() error { return ErrorOf(k.Admin(c, f.Key).ForceUnlock(f.Ctx)) })
		}
	}
	return calls
}
