package singleton

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/engine"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/once"
)

func TestOnce(t *testing.T) {
	onEveryServer(t, Tests{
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

func do(f *Fixture, o *once.Once, w work) outcome {
	result, err := o.Do(f.Ctx, w)
	return outcome{result, err}
}

func begin(f *Fixture, o *once.Once, w work) <-chan outcome {
	return Go(func() outcome { return do(f, o, w) })
}

func gives(f *Fixture, got outcome, result string, err error) {
	f.Helper()
	f.Is(got.err, err)
	Equal(f, string(got.result), result)
}

// running returns once a run is under way. finish lets it end with the given work.
func running(f *Fixture, o *once.Once) (ctx context.Context, finish func(work) outcome) {
	f.Helper()
	began, rest := make(chan context.Context, 1), make(chan work, 1)
	f.Cleanup(func() { close(rest) })
	ended := Go(func() (got outcome) {
		defer func() {
			if cause := recover(); cause != nil {
				got.result = fmt.Append(nil, "panic: ", cause)
			}
		}()
		return do(f, o, func(ctx context.Context) ([]byte, error) {
			began <- ctx
			w := <-rest
			if w != nil {
				return w(ctx)
			}
			return nil, errWork
		})
	})
	return Receive(f, began), func(w work) outcome {
		f.Helper()
		rest <- w
		return Receive(f, ended)
	}
}

func forgets(f *Fixture, o *once.Once, want bool) {
	f.Helper()
	had, err := o.Forget(f.Ctx)
	f.OK(err)
	Equal(f, had, want)
}

// waiting returns once so many callers wait. MaxWaiters turns one more away only then.
func waiting(f *Fixture, c *leash.Client, callers int, w work) <-chan outcome {
	f.Helper()
	o, outcomes := job(c, leash.MaxWaiters(callers)), make(chan outcome, callers+1)
	for range callers + 1 {
		go func() { outcomes <- do(f, o, w) }()
	}
	gives(f, Receive(f, outcomes), "", leash.ErrNotAcquired)
	return outcomes
}

func testCrowd(f *Fixture) {
	const clients, callers = 4, 250
	var (
		finish   func(work) outcome
		crowds   []<-chan outcome
		attempts []func() int
	)
	networks := []Network{f.Network(), f.Network(), f.Network(), f.Network()}
	for _, n := range networks {
		c := f.ClientBehind(n)
		if finish == nil {
			_, finish = running(f, job(c))
		}
		crowds = append(crowds, waiting(f, c, callers, returning("a second rebuild")))
	}
	for _, n := range networks {
		attempts = append(attempts, proxyOfJob(f, n).Count(SHA("once/acquire")))
	}
	began := time.Now()
	gives(f, finish(returning("page")), "page", nil)
	for i := range clients * callers {
		got := Receive(f, crowds[i%clients])
		gives(f, got, "page", nil)
		clear(got.result) // others would see it, if they shared the bytes
	}
	// Beside the one that it needs, a client may ask as each of two subscriptions starts, and to recheck.
	most := 4 + int(time.Since(began)/engine.Heartbeat)
	for i, made := range attempts {
		Between(f, fmt.Sprint("the number of round trips of client ", i), made(), 0, most)
	}
	Equal(f, f.Queued(), 0)
}

func testWaitersAreWoken(f *Fixture) {
	runner, others := job(f.Client()), []*once.Once{job(f.Client()), job(f.Client())}
	for _, last := range []work{returning("done"), failing} {
		byMessage(f, "the end of a run", func() {
			_, finish := running(f, runner)
			first, second := begin(f, others[0], returning("done")), begin(f, others[1], returning("done"))
			f.AwaitQueue(2)
			finish(last)
			gives(f, Receive(f, first), "done", nil)
			gives(f, Receive(f, second), "done", nil)
			forgets(f, runner, true)
		})
	}
}

func testOnlySuccessIsKept(f *Fixture) {
	home, away := f.Client(), f.Client()
	for _, next := range []*leash.Client{home, away} {
		for _, c := range []struct {
			last work
			want outcome
		}{
			{failing, outcome{nil, errWork}},
			{func(context.Context) ([]byte, error) { panic("boom") }, outcome{[]byte("panic: boom"), nil}},
			{func(ctx context.Context) ([]byte, error) { return job(home).Do(ctx, returning("nested")) }, outcome{nil, leash.ErrWouldDeadlock}},
		} {
			_, finish := running(f, job(home))
			runs := make(chan struct{}, 3)
			waiters := waiting(f, next, 3, func(context.Context) ([]byte, error) {
				runs <- struct{}{}
				return []byte("next"), nil
			})
			gives(f, finish(c.last), string(c.want.result), c.want.err)
			for range 3 {
				gives(f, Receive(f, waiters), "next", nil)
			}
			Equal(f, len(runs), 1)
			forgets(f, job(home), true)
		}
	}
	gives(f, do(f, job(home), failing), "", errWork)
	awaitNoKeys(f)
}

func testSuccessOutlivesItsContext(f *Fixture) {
	o := job(f.Client())
	request, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	result, err := o.Do(request, func(context.Context) ([]byte, error) { cancel(); return []byte("first"), nil })
	gives(f, outcome{result, err}, "first", nil)
	gives(f, do(f, o, returning("second")), "first", nil)
}

func testSizes(f *Fixture) {
	runner, other := job(f.Client()), job(f.Client())
	largest := strings.Repeat("\x00\xff\r\n", 1<<18)
	for _, result := range []string{"", "0", largest} {
		gives(f, do(f, runner, returning(result)), result, nil)
		gives(f, do(f, other, returning("again")), result, nil)
		forgets(f, other, true)
	}
	gives(f, do(f, runner, func(context.Context) ([]byte, error) { return nil, nil }), "", nil)
	gives(f, do(f, other, returning("again")), "", nil)
	forgets(f, other, true)

	gives(f, do(f, runner, returning(largest+"x")), largest+"x", nil)
	gives(f, do(f, other, returning("again")), "", once.ErrTooLarge)
}

func testForget(f *Fixture) {
	runner, other := job(f.Client()), job(f.Client())
	forgets(f, other, false)
	_, finish := running(f, runner)
	waiter := begin(f, other, returning("second"))
	f.AwaitQueue(1)
	forgets(f, runner, true)
	forgets(f, other, true)
	gives(f, finish(returning("stale")), "stale", nil) // for its own caller only
	gives(f, Receive(f, waiter), "second", nil)
	gives(f, do(f, runner, failing), "second", nil)
	forgets(f, other, true)
	forgets(f, other, false)
	gives(f, do(f, other, returning("third")), "third", nil)
}

// testExpiry leaves a dead waiter's queue entry behind too.
func testExpiry(f *Fixture) {
	const keep = 3 * time.Second
	o, n := f.Client().GetOnce(name, keep), f.Network()
	_, finish := running(f, o)
	dying := f.ClientBehind(n)
	begin(f, job(dying), failing)
	f.AwaitQueue(1)
	n.Each((*redistest.Proxy).BlackHole)
	stored := time.Now()
	gives(f, finish(returning("first")), "first", nil)
	ttl := f.Redis().Int("PTTL", f.Key)
	Between(f, "the TTL of the result", ttl, (keep-time.Since(stored)).Milliseconds()-20, keep.Milliseconds())
	f.OK(dying.Close())
	awaitNoKeys(f)
	gives(f, do(f, o, returning("second")), "second", nil)
}

func testWaitingLimits(f *Fixture) {
	home, away := f.Client(), f.Client()
	limits := []leash.LockOption{leash.MaxWait(0), leash.MaxWaiters(0), leash.MaxWait(100 * time.Millisecond)}
	_, finish := running(f, job(home))
	f.OK(away.Ping(f.Ctx)) // so that it has connected
	for _, c := range []*leash.Client{home, away} {
		for _, limit := range limits {
			gives(f, do(f, job(c, limit, leash.RecheckEvery(20*time.Millisecond)), returning("impatient")), "", leash.ErrNotAcquired)
		}
	}
	gives(f, finish(returning("first")), "first", nil)

	// Nobody waits for a kept result, so no limit turns anybody away.
	for _, limit := range []leash.LockOption{leash.MaxWait(0), leash.MaxWaiters(0), leash.MaxWaiters(1)} {
		var calls []<-chan outcome
		for range 10 {
			calls = append(calls, begin(f, job(away, limit), returning("again")))
		}
		for _, call := range calls {
			gives(f, Receive(f, call), "first", nil)
		}
	}
}

func testMaxHold(f *Fixture) {
	ctx, finish := running(f, job(f.Client(), leash.MaxHold(briefLease)))
	gives(f, do(f, job(f.Client()), func(context.Context) ([]byte, error) {
		if ctx.Err() == nil {
			f.Error("two runs are live")
		}
		return []byte("second"), nil
	}), "second", nil)
	f.Is(context.Cause(ctx), leash.ErrLost)
	gives(f, finish(returning("overdue")), "overdue", leash.ErrLostAfterSuccess)
	gives(f, do(f, job(f.Client()), failing), "second", nil)
}

func testFenced(f *Fixture) {
	var last int64
	for _, c := range []*leash.Client{f.Client(), f.Client()} {
		for _, end := range []work{failing, returning("")} {
			ctx, finish := running(f, job(c, leash.Fenced()))
			token, _ := leash.Token(ctx, name)
			Between(f, "the next token", token, last+1, math.MaxInt64)
			last = token
			finish(end)
		}
		gives(f, do(f, job(c, leash.Fenced()), failing), "", nil)
		forgets(f, job(c), true)
	}
	ctx, finish := running(f, job(f.Client()))
	_, fenced := leash.Token(ctx, name)
	Equal(f, fenced, false)
	finish(failing)
}

func testStopDuringARun(f *Fixture) {
	c := f.Client()
	ctx, finish := running(f, job(c))
	waiter := waiting(f, c, 1, returning("second"))
	stopped := Go(func() error { return c.Shutdown(f.Ctx) })
	gives(f, Receive(f, waiter), "", leash.ErrClosed)
	f.OK(ctx.Err())
	gives(f, finish(returning("first")), "first", nil)
	f.OK(Receive(f, stopped))
	gives(f, do(f, job(c), failing), "", leash.ErrClosed)
	f.Is(ErrorOf(job(c).Forget(f.Ctx)), leash.ErrClosed)
	gives(f, do(f, job(f.Client()), failing), "first", nil)
}

// behindProxy returns a client and the proxy that it goes through. The job's scripts are loaded, as traps need.
func behindProxy(f *Fixture, opts ...leash.Option) (*leash.Client, *redistest.Proxy) {
	f.Helper()
	n := f.Network()
	c := f.ClientBehind(n, opts...)
	gives(f, do(f, job(c), failing), "", errWork)
	forgets(f, job(c), false)
	return c, proxyOfJob(f, n)
}

func testLostMessages(f *Fixture) {
	c, proxy := behindProxy(f)
	other := job(f.Client())
	for _, drop := range []func(string) <-chan struct{}{proxy.DropReply, proxy.DropRequest} {
		for _, script := range []string{"once/acquire", "once/release"} {
			dropped := drop(SHA(script))
			_, finish := running(f, job(c))
			waiter := begin(f, other, returning("second"))
			gives(f, finish(returning("first")), "first", nil)
			gives(f, Receive(f, waiter), "first", nil)
			Receive(f, dropped)
			forgets(f, other, true)
		}
	}

	f.Log("a failed run's release, sent again, leaves the next run's result alone")
	_, finish := running(f, job(c))
	waiter := begin(f, other, returning("second"))
	held, _ := proxy.HoldReply(SHA("once/release"))
	go func() {
		<-held
		got := <-waiter
		proxy.Cut()
		if string(got.result) != "second" {
			f.Errorf("the next run gave %q, %v", got.result, got.err)
		}
	}()
	gives(f, finish(failing), "", errWork)
	gives(f, do(f, other, failing), "second", nil)

	f.Log("Forget is not sent again")
	forgets(f, job(c), true)
	sent := proxy.Count(SHA("once/forget"))
	proxy.DropReply(SHA("once/forget"))
	f.Is(ErrorOf(job(c).Forget(f.Ctx)), leash.ErrUnknownOutcome)
	Equal(f, sent(), 1)
}

// testDeposedRun takes the key from a run that does not notice, as an eviction would.
func testDeposedRun(f *Fixture) {
	c, proxy := behindProxy(f)
	other := job(f.Client())
	for _, lostRequests := range []int{0, 1} {
		depose := func() func(work) outcome {
			_, finish := running(f, job(c))
			f.Redis().Do("DEL", f.Key)
			for range lostRequests {
				proxy.DropRequest(SHA("once/release"))
			}
			return finish
		}
		f.Log("with no successor; lost requests:", lostRequests)
		gives(f, depose()(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		forgets(f, other, false)

		f.Log("during its successor's run")
		finish := depose()
		_, finishNext := running(f, other)
		gives(f, finish(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		gives(f, finishNext(returning("fresh")), "fresh", nil)
		forgets(f, other, true)

		f.Log("after it")
		finish = depose()
		gives(f, do(f, other, returning("fresh")), "fresh", nil)
		gives(f, finish(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		gives(f, do(f, other, failing), "fresh", nil)
		forgets(f, other, true)
	}
}

func testUnstoredSuccess(f *Fixture) {
	n := f.Network()
	_, finish := running(f, job(f.ClientBehind(n, leash.WithLease(briefLease))))
	n.Each((*redistest.Proxy).BlackHole)
	gives(f, finish(returning("unstored")), "unstored", leash.ErrLostAfterSuccess)
	gives(f, do(f, job(f.Client()), returning("second")), "second", nil)
}

// testRunOutlastsItsLease tries again if a busy machine costs the lease, which the run must then be told.
func testRunOutlastsItsLease(f *Fixture) {
	runner, other := job(f.Client(leash.WithLease(briefLease))), job(f.Client())
	for {
		_, finish := running(f, runner)
		waiter := begin(f, other, returning("second"))
		got := finish(func(context.Context) ([]byte, error) {
			time.Sleep(3 * briefLease / 2)
			return []byte("first"), nil
		})
		kept := Receive(f, waiter)
		if got.err == nil {
			gives(f, kept, "first", nil)
			return
		}
		gives(f, got, "first", leash.ErrLostAfterSuccess)
		forgets(f, other, true)
	}
}
