package jobs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/once"
)

func TestOnce(t *testing.T) {
	t.Parallel()
	onEveryServer(t, map[string]func(*scene){
		"cron": testCron, "crowd": testCrowd, "woken": testWaitersAreWoken, "failures": testOnlySuccessIsKept,
		"ended context": testSuccessOutlivesItsContext, "sizes": testSizes, "Forget": testForget, "expiry": testExpiry,
		"waiting limits": testWaitingLimits, "MaxHold": testMaxHold, "Fenced": testFenced, "stop": testStopDuringARun,
		"lost messages": testLostMessages, "deposed": testDeposedRun, "unstored": testUnstoredSuccess,
		"renewal": testRunOutlastsItsLease,
	})
}

type work = func(context.Context) ([]byte, error)

type outcome struct {
	result []byte
	err    error
}

var errWork = errors.New("the work failed")

func returning(text string) work {
	return func(context.Context) ([]byte, error) { return []byte(text), nil }
}

func failing(context.Context) ([]byte, error) { return []byte("half"), errWork }

func job(c *leash.Client, opts ...leash.LockOption) *once.Once {
	return c.GetOnce(name, time.Hour, opts...)
}

func (s *scene) do(o *once.Once, w work) outcome {
	result, err := o.Do(s.ctx, w)
	return outcome{result, err}
}

func (s *scene) begin(o *once.Once, w work) <-chan outcome {
	return start(func() outcome { return s.do(o, w) })
}

func (s *scene) gives(got outcome, result string, err error) {
	s.Helper()
	if s.is(got.err, err); string(got.result) != result {
		s.Fatalf("got the result %.40q of %d bytes, want %.40q", got.result, len(got.result), result)
	}
}

// running returns once a run is under way. finish lets it end with the given work.
func (s *scene) running(o *once.Once) (ctx context.Context, finish func(work) outcome) {
	s.Helper()
	began, rest := make(chan context.Context, 1), make(chan work, 1)
	s.Cleanup(func() { close(rest) })
	ended := start(func() (got outcome) {
		defer func() {
			if cause := recover(); cause != nil {
				got.result = fmt.Append(nil, "panic: ", cause)
			}
		}()
		return s.do(o, func(ctx context.Context) ([]byte, error) {
			began <- ctx
			if w := <-rest; w != nil {
				return w(ctx)
			}
			return nil, errWork
		})
	})
	return await(s, "the run", began), func(w work) outcome {
		s.Helper()
		rest <- w
		return await(s, "the run's end", ended)
	}
}

func (s *scene) forgets(o *once.Once, want bool) {
	s.Helper()
	had, err := o.Forget(s.ctx)
	if s.is(err, nil); had != want {
		s.Fatalf("Forget gave %t", had)
	}
}

// waiting returns once so many callers wait. MaxWaiters turns one more away only then.
func (s *scene) waiting(c *leash.Client, callers int, w work) <-chan outcome {
	s.Helper()
	o, outcomes := job(c, leash.MaxWaiters(callers)), make(chan outcome, callers+1)
	for range callers + 1 {
		go func() { outcomes <- s.do(o, w) }()
	}
	s.gives(await(s, "one to be turned away", outcomes), "", leash.ErrNotAcquired)
	return outcomes
}

func testCrowd(s *scene) {
	const clients, callers = 4, 250
	var (
		finish   func(work) outcome
		crowds   []<-chan outcome
		attempts []func() int
	)
	networks := []network{s.network(), s.network(), s.network(), s.network()}
	for _, n := range networks {
		c := s.clientBehind(n)
		if finish == nil {
			_, finish = s.running(job(c))
		}
		crowds = append(crowds, s.waiting(c, callers, returning("a second rebuild")))
	}
	for _, n := range networks {
		attempts = append(attempts, s.toJob(n).Count(sha("once/acquire")))
	}
	began := time.Now()
	s.gives(finish(returning("page")), "page", nil)
	for i := range clients * callers {
		got := await(s, "a result", crowds[i%clients])
		s.gives(got, "page", nil)
		clear(got.result) // others would see it, if they shared the bytes
	}
	// Beside the one that it needs, a client may ask as each of two subscriptions starts, and to recheck.
	most := 4 + int(time.Since(began)/engine.Heartbeat)
	for i, made := range attempts {
		if made() > most {
			s.Errorf("client %d made %d round trips for its %d callers", i, made(), callers)
		}
	}
	if s.queued() != 0 {
		s.Error("a client is still in the queue")
	}
}

func testWaitersAreWoken(s *scene) {
	runner, others := job(s.client()), []*once.Once{job(s.client()), job(s.client())}
	for _, last := range []work{returning("done"), failing} {
		s.byMessage("the end of a run", func() {
			_, finish := s.running(runner)
			first, second := s.begin(others[0], returning("done")), s.begin(others[1], returning("done"))
			s.awaitQueued(2)
			finish(last)
			s.gives(await(s, "a result", first), "done", nil)
			s.gives(await(s, "a result", second), "done", nil)
			s.forgets(runner, true)
		})
	}
}

func testOnlySuccessIsKept(s *scene) {
	home, away := s.client(), s.client()
	for _, next := range []*leash.Client{home, away} {
		for _, c := range []struct {
			last work
			want outcome
		}{
			{failing, outcome{nil, errWork}},
			{func(context.Context) ([]byte, error) { panic("boom") }, outcome{[]byte("panic: boom"), nil}},
			{func(ctx context.Context) ([]byte, error) { return job(home).Do(ctx, returning("nested")) }, outcome{nil, leash.ErrWouldDeadlock}},
		} {
			_, finish := s.running(job(home))
			runs := make(chan struct{}, 3)
			waiters := s.waiting(next, 3, func(context.Context) ([]byte, error) {
				runs <- struct{}{}
				return []byte("next"), nil
			})
			s.gives(finish(c.last), string(c.want.result), c.want.err)
			for range 3 {
				s.gives(await(s, "the next run", waiters), "next", nil)
			}
			if len(runs) != 1 {
				s.Fatalf("%d waiters ran", len(runs))
			}
			s.forgets(job(home), true)
		}
	}
	s.gives(s.do(job(home), failing), "", errWork)
	s.awaitNoKeys()
}

func testSuccessOutlivesItsContext(s *scene) {
	o := job(s.client())
	request, cancel := context.WithCancel(s.ctx)
	defer cancel()
	result, err := o.Do(request, func(context.Context) ([]byte, error) { cancel(); return []byte("first"), nil })
	s.gives(outcome{result, err}, "first", nil)
	s.gives(s.do(o, returning("second")), "first", nil)
}

func testSizes(s *scene) {
	runner, other := job(s.client()), job(s.client())
	largest := strings.Repeat("\x00\xff\r\n", 1<<18)
	for _, result := range []string{"", "0", largest} {
		s.gives(s.do(runner, returning(result)), result, nil)
		s.gives(s.do(other, returning("again")), result, nil)
		s.forgets(other, true)
	}
	s.gives(s.do(runner, func(context.Context) ([]byte, error) { return nil, nil }), "", nil)
	s.gives(s.do(other, returning("again")), "", nil)
	s.forgets(other, true)

	s.gives(s.do(runner, returning(largest+"x")), largest+"x", nil)
	s.gives(s.do(other, returning("again")), "", once.ErrTooLarge)
}

func testForget(s *scene) {
	runner, other := job(s.client()), job(s.client())
	s.forgets(other, false)
	_, finish := s.running(runner)
	waiter := s.begin(other, returning("second"))
	s.awaitQueued(1)
	s.forgets(runner, true)
	s.forgets(other, true)
	s.gives(finish(returning("stale")), "stale", nil) // for its own caller only
	s.gives(await(s, "the next run", waiter), "second", nil)
	s.gives(s.do(runner, failing), "second", nil)
	s.forgets(other, true)
	s.forgets(other, false)
	s.gives(s.do(other, returning("third")), "third", nil)
}

// testExpiry leaves a dead waiter's place behind too.
func testExpiry(s *scene) {
	const keep = 3 * time.Second
	o, n := s.client().GetOnce(name, keep), s.network()
	_, finish := s.running(o)
	dying := s.clientBehind(n)
	s.begin(job(dying), failing)
	s.awaitQueued(1)
	n.blackHole()
	stored := time.Now()
	s.gives(finish(returning("first")), "first", nil)
	if ttl := s.redis.Int("PTTL", s.key); ttl > keep.Milliseconds() || ttl < (keep-time.Since(stored)).Milliseconds()-20 {
		s.Errorf("the result is kept for %d ms", ttl)
	}
	s.is(dying.Close(), nil)
	s.awaitNoKeys()
	s.gives(s.do(o, returning("second")), "second", nil)
}

func testWaitingLimits(s *scene) {
	home, away := s.client(), s.client()
	limits := []leash.LockOption{leash.MaxWait(0), leash.MaxWaiters(0), leash.MaxWait(100 * time.Millisecond)}
	_, finish := s.running(job(home))
	s.is(away.Ping(s.ctx), nil) // so that it has connected
	for _, c := range []*leash.Client{home, away} {
		for _, limit := range limits {
			s.gives(s.do(job(c, limit, leash.RecheckEvery(20*time.Millisecond)), returning("impatient")), "", leash.ErrNotAcquired)
		}
	}
	s.gives(finish(returning("first")), "first", nil)

	// Nobody waits for a kept result, so no limit turns anybody away.
	for _, limit := range []leash.LockOption{leash.MaxWait(0), leash.MaxWaiters(0), leash.MaxWaiters(1)} {
		var calls []<-chan outcome
		for range 10 {
			calls = append(calls, s.begin(job(away, limit), returning("again")))
		}
		for _, call := range calls {
			s.gives(await(s, "the result", call), "first", nil)
		}
	}
}

func testMaxHold(s *scene) {
	ctx, finish := s.running(job(s.client(), leash.MaxHold(shortLease)))
	s.gives(s.do(job(s.client()), func(context.Context) ([]byte, error) {
		if ctx.Err() == nil {
			s.Error("two runs are live")
		}
		return []byte("second"), nil
	}), "second", nil)
	s.is(context.Cause(ctx), leash.ErrLost)
	s.gives(finish(returning("overdue")), "overdue", leash.ErrLostAfterSuccess)
	s.gives(s.do(job(s.client()), failing), "second", nil)
}

func testFenced(s *scene) {
	var last int64
	for _, c := range []*leash.Client{s.client(), s.client()} {
		for _, end := range []work{failing, returning("")} {
			ctx, finish := s.running(job(c, leash.Fenced()))
			token, _ := leash.Token(ctx, name)
			if token <= last {
				s.Errorf("token %d follows %d", token, last)
			}
			last = token
			finish(end)
		}
		s.gives(s.do(job(c, leash.Fenced()), failing), "", nil)
		s.forgets(job(c), true)
	}
	ctx, finish := s.running(job(s.client()))
	if token, ok := leash.Token(ctx, name); ok {
		s.Errorf("an unfenced run has token %d", token)
	}
	finish(failing)
}

func testStopDuringARun(s *scene) {
	c := s.client()
	ctx, finish := s.running(job(c))
	waiter := s.waiting(c, 1, returning("second"))
	stopped := start(func() error { return c.Shutdown(s.ctx) })
	s.gives(await(s, "the waiter", waiter), "", leash.ErrClosed)
	s.is(ctx.Err(), nil)
	s.gives(finish(returning("first")), "first", nil)
	s.is(await(s, "Shutdown", stopped), nil)
	s.gives(s.do(job(c), failing), "", leash.ErrClosed)
	s.is(errorOf(job(c).Forget(s.ctx)), leash.ErrClosed)
	s.gives(s.do(job(s.client()), failing), "first", nil)
}
