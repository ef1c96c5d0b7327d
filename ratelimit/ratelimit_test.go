package ratelimit_test

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/ratelimit"
)

const day = 24 * time.Hour

func TestLimiter(t *testing.T) {
	t.Parallel()
	onEveryServer(t, map[string]func(scene){
		"allow": testAllow, "wait": testWait, "deadline": testDeadline, "waking": testWaking, "sleep first": testSleepFirst,
		"bad input": testBadInput, "foreign keys": testForeignKeys, "other kinds": testOtherKinds, "events": testEvents,
		"eight clients": testEightClients,
	})
}

func testAllow(s scene) {
	a, b := s.client().GetRateLimiter(s.name, 5, day), s.client().GetRateLimiter(s.name, 5, day)
	s.allow(a, 3, true, 2)
	if got := s.allow(b, 3, false, 2).RetryAfter; got.Round(10*time.Minute) != (day / 5).Round(10*time.Minute) {
		s.Errorf("RetryAfter is %v", got)
	}
	s.allow(b, 2, true, 0)
	s.allow(a, 1, false, 0)
	s.allow(s.client().GetRateLimiter(s.name, 8, day), 1, true, 2)
}

func testWait(s scene) {
	l, start := s.client().GetRateLimiter(s.name, 10, time.Second, ratelimit.Burst(2)), time.Now()
	for range 3 {
		s.is(l.WaitN(s.Context(), 2), nil)
	}
	if took := time.Since(start); took < 400*time.Millisecond {
		s.Errorf("4 permits beyond the burst took %v", took)
	}
	redistest.Eventually(s, "the key has expired", func() bool { return s.redis().Int("EXISTS", s.name) == 0 })
}

func testDeadline(s scene) {
	l := s.client().GetRateLimiter(s.name, 1, day)
	ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
	defer cancel()
	s.is(l.Wait(ctx), nil)
	before := s.state()
	s.is(l.Wait(ctx), leash.ErrNotAcquired)
	cancel()
	s.is(l.Wait(ctx), context.Canceled)
	if after := s.state(); after != before {
		s.Errorf("the state went from %q to %q", before, after)
	}
}

func testWaking(s scene) {
	closing, draining := s.client(), s.client()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	ended := make(chan error)
	begin := func(ctx context.Context, c *leash.Client) {
		go func() { ended <- c.GetRateLimiter(s.name, 2, day).Wait(ctx) }()
	}
	s.allow(closing.GetRateLimiter(s.name, 2, day), 2, true, 0)
	begin(ctx, closing)
	begin(s.Context(), closing)
	begin(s.Context(), draining)
	s.awaitDebt("5")

	cancel()
	s.is(<-ended, context.Canceled)
	s.is(draining.Shutdown(s.Context()), nil)
	s.is(<-ended, leash.ErrClosed)
	s.is(closing.Close(), nil)
	s.is(<-ended, leash.ErrClosed)
	s.is(errorOf(closing.GetRateLimiter(s.name, 2, day).Allow(s.Context())), leash.ErrClosed)
	s.awaitDebt("5") // nothing was given back
}

func testSleepFirst(s scene) {
	c, start := s.client(), time.Now()
	s.allow(c.GetRateLimiter(s.name, 1, 100*time.Millisecond, ratelimit.Burst(8)), 8, true, 0)
	s.is(c.GetRateLimiter(s.name, 1, 100*time.Millisecond).Wait(s.Context()), nil)
	if took := time.Since(start); took < 800*time.Millisecond {
		s.Errorf("a permit behind 8 others took %v", took)
	}
}

func testBadInput(s scene) {
	c := s.client()
	for i, l := range []*ratelimit.Limiter{
		c.GetRateLimiter("", 1, day),
		c.GetRateLimiter(s.name, 0, day),
		c.GetRateLimiter(s.name, math.MinInt, day),
		c.GetRateLimiter(s.name, math.MaxInt, time.Second),
		c.GetRateLimiter(s.name, 1_000_001, time.Second),
		c.GetRateLimiter(s.name, 1, 999),
		c.GetRateLimiter(s.name, 1, 0),
		c.GetRateLimiter(s.name, 1, -day),
		c.GetRateLimiter(s.name, 1, 367*day),
		c.GetRateLimiter(s.name, 1, day, nil),
		c.GetRateLimiter(s.name, 1, day, ratelimit.Burst(0)),
		c.GetRateLimiter(s.name, 1, day, ratelimit.Burst(36_526)),
		c.GetRateLimiter(s.name, 1, day, ratelimit.Burst(math.MaxInt)),
	} {
		s.Log("limiter", i)
		s.is(errorOf(l.Allow(s.Context())), leash.ErrInvalid)
		s.is(l.Wait(s.Context()), leash.ErrInvalid)
	}
	l := c.GetRateLimiter(s.name, 10, day, ratelimit.Burst(3))
	for _, n := range []int{math.MinInt, 0, 4, math.MaxInt} {
		s.is(errorOf(l.AllowN(s.Context(), n)), leash.ErrInvalid)
		s.is(l.WaitN(s.Context(), n), leash.ErrInvalid)
	}
	if s.state() != "" {
		s.Error("bad input made a key")
	}
}

func testForeignKeys(s scene) {
	l := s.client().GetRateLimiter(s.name, 1, day)
	for _, c := range []struct{ write, read []string }{
		{[]string{"SET", s.name, "1"}, []string{"MGET", s.name}},
		{[]string{"ZADD", s.name, "1", "a"}, []string{"ZRANGE", s.name, "0", "-1"}},
		{[]string{"HSET", s.name, "owner:1", "1"}, []string{"HKEYS", s.name}},
		{[]string{"HSET", s.name, "leash:debt", "1 2"}, []string{"HVALS", s.name}},
	} {
		s.redis().Do(c.write...)
		before := s.redis().Strings(c.read...)
		s.is(errorOf(l.Allow(s.Context())), leash.ErrInvalid)
		s.is(l.Wait(s.Context()), leash.ErrInvalid)
		if !slices.Equal(s.redis().Strings(c.read...), before) || s.redis().Int("PTTL", s.name) != -1 {
			s.Errorf("the key of %q was changed", c.write)
		}
		s.redis().Do("DEL", s.name)
	}
}

func testOtherKinds(s scene) {
	c := s.client()
	s.allow(c.GetRateLimiter(s.name, 1, day), 1, true, 0)
	before := s.redis().Hash(s.name)
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	both := c.GetReadWriteLock(s.name)
	for _, l := range []leash.Locker{c.GetLock(s.name), c.GetMutex(s.name), c.GetSemaphore(s.name, 2), both.ReadLock(), both.WriteLock()} {
		s.is(errorOf(l.Lock(ctx)), leash.ErrInvalid)
	}
	s.is(errorOf(c.GetLock(s.name).Status(ctx)), leash.ErrInvalid)
	s.is(errorOf(c.GetLock(s.name).ForceUnlock(ctx)), leash.ErrInvalid)
	s.is(c.GetCountDownLatch(s.name).Wait(ctx), leash.ErrInvalid)
	s.is(errorOf(c.GetIDGenerator(s.name).Next(ctx)), leash.ErrInvalid)
	s.is(errorOf(c.GetOnce(s.name, day).Do(ctx, func(context.Context) ([]byte, error) { return nil, nil })), leash.ErrInvalid)
	s.is(c.GetElection(s.name).Run(ctx, "me", func(context.Context) error { return nil }), leash.ErrInvalid)
	if after := s.redis().Hash(s.name); !maps.Equal(after, before) {
		s.Errorf("the key went from %q to %q", before, after)
	}
}

func testEvents(s scene) {
	var events []leash.Event
	l := s.client(leash.WithObserver(func(_ context.Context, e leash.Event) { events = append(events, e) })).GetRateLimiter(s.name, 2, day)
	ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
	defer cancel()
	s.allow(l, 1, true, 1)
	s.is(l.Wait(ctx), nil)
	s.allow(l, 1, false, 0)
	s.is(l.Wait(ctx), leash.ErrNotAcquired)
	if len(events) != 4 {
		s.Fatalf("got %+v", events)
	}
	for i, want := range []error{nil, nil, leash.ErrNotAcquired, leash.ErrNotAcquired} {
		s.is(events[i].Err, want)
		if e := events[i]; e.Op != "permit" || e.Kind != "rate limiter" || e.Name != s.name {
			s.Errorf("got %+v", e)
		}
	}
}

// testEightClients brackets each grant by its call's start and end, so that a busy machine can fail neither check.
func testEightClients(s scene) {
	const limit, burst, length = 20, 60, 2 * time.Second
	type grant struct{ asked, answered time.Time }
	var (
		mu          sync.Mutex
		grants      []grant
		lastRefused time.Time
		all         sync.WaitGroup
	)
	for range 8 {
		l := s.client().GetRateLimiter(s.name, limit, time.Second, ratelimit.Burst(burst))
		all.Go(func() {
			for start := time.Now(); ; {
				asked := time.Now()
				result, err := l.Allow(s.Context())
				if err != nil {
					s.Error(err)
					return
				}
				mu.Lock()
				if result.Allowed {
					grants = append(grants, grant{asked, time.Now()})
				} else if asked.After(lastRefused) {
					lastRefused = asked
				}
				mu.Unlock()
				if !result.Allowed && time.Since(start) > length {
					return
				}
				time.Sleep(result.RetryAfter)
			}
		})
	}
	all.Wait()
	if s.Failed() {
		return
	}
	for _, first := range grants {
		count := 0
		for _, last := range grants { // in the order of their answers
			if last.asked.Before(first.asked) {
				continue
			}
			count++
			if span := last.answered.Sub(first.asked); float64(count) > burst+limit*span.Seconds() {
				s.Fatalf("%d permits in %v", count, span)
			}
		}
	}
	if earned := limit * lastRefused.Sub(grants[0].answered).Seconds(); float64(len(grants)-burst) < 0.95*earned {
		s.Errorf("got %d permits beyond the burst, of %.1f", len(grants)-burst, earned)
	}
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	s := single(proxy.URL(), server.Node)
	s.T, s.name = t, "quota"
	c := s.client()
	l := c.GetRateLimiter(s.name, 5, day)
	s.allow(l, 1, true, 4)

	t.Log("a lost reply wastes a permit")
	dropped := proxy.DropReply(s.name)
	s.allow(l, 1, true, 2)
	<-dropped

	t.Log("each Wait is one call")
	calls := proxy.Count("paced")
	for range 5 {
		s.is(c.GetRateLimiter("paced", 50, time.Second, ratelimit.Burst(1)).Wait(t.Context()), nil)
	}
	if calls() != 5 {
		t.Errorf("5 waits took %d calls", calls())
	}

	t.Log("behind a backlog of over a period, Wait reserves nothing yet")
	before, runs := s.state(), server.Calls("hget")
	ended := make(chan error)
	go func() { ended <- c.GetRateLimiter(s.name, 1, day).Wait(t.Context()) }()
	redistest.Eventually(t, "Wait has asked", func() bool { return server.Calls("hget") > runs })
	s.is(c.Close(), nil)
	s.is(<-ended, leash.ErrClosed)
	if after := s.state(); after != before {
		t.Errorf("the state went from %q to %q", before, after)
	}
}
