package jobs

import (
	"context"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// troubled returns a job behind a proxy. Its scripts are loaded, as traps need.
func (s *scene) troubled(opts ...leash.Option) (*leash.Client, *redistest.Proxy) {
	s.Helper()
	n := s.network()
	c := s.clientBehind(n, opts...)
	s.gives(s.do(job(c), failing), "", errWork)
	s.forgets(job(c), false)
	return c, s.toJob(n)
}

func testLostMessages(s *scene) {
	c, proxy := s.troubled()
	other := job(s.client())
	for _, drop := range []func(string) <-chan struct{}{proxy.DropReply, proxy.DropRequest} {
		for _, script := range []string{"once/acquire", "once/release"} {
			dropped := drop(sha(script))
			_, finish := s.running(job(c))
			waiter := s.begin(other, returning("second"))
			s.gives(finish(returning("first")), "first", nil)
			s.gives(await(s, "the result", waiter), "first", nil)
			await(s, "the trap", dropped)
			s.forgets(other, true)
		}
	}

	s.Log("a failed run's release, sent again, leaves the next run's result alone")
	_, finish := s.running(job(c))
	waiter := s.begin(other, returning("second"))
	held, _ := proxy.HoldReply(sha("once/release"))
	go func() {
		<-held
		got := <-waiter
		if proxy.Cut(); string(got.result) != "second" {
			s.Errorf("the next run gave %q, %v", got.result, got.err)
		}
	}()
	s.gives(finish(failing), "", errWork)
	s.gives(s.do(other, failing), "second", nil)

	s.Log("Forget is not sent again")
	s.forgets(job(c), true)
	sent := proxy.Count(sha("once/forget"))
	proxy.DropReply(sha("once/forget"))
	if s.is(errorOf(job(c).Forget(s.ctx)), leash.ErrUnknownOutcome); sent() != 1 {
		s.Errorf("it was sent %d times", sent())
	}
}

// testDeposedRun takes the key from a run that does not notice, as an eviction would.
func testDeposedRun(s *scene) {
	c, proxy := s.troubled()
	other := job(s.client())
	for _, lostRequests := range []int{0, 1} {
		depose := func() func(work) outcome {
			_, finish := s.running(job(c))
			s.redis.Do("DEL", s.key)
			for range lostRequests {
				proxy.DropRequest(sha("once/release"))
			}
			return finish
		}
		s.Log("with no successor; lost requests:", lostRequests)
		s.gives(depose()(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		s.forgets(other, false)

		s.Log("during its successor's run")
		finish := depose()
		_, finishNext := s.running(other)
		s.gives(finish(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		s.gives(finishNext(returning("fresh")), "fresh", nil)
		s.forgets(other, true)

		s.Log("after it")
		finish = depose()
		s.gives(s.do(other, returning("fresh")), "fresh", nil)
		s.gives(finish(returning("stale")), "stale", leash.ErrLostAfterSuccess)
		s.gives(s.do(other, failing), "fresh", nil)
		s.forgets(other, true)
	}
}

func testUnstoredSuccess(s *scene) {
	n := s.network()
	_, finish := s.running(job(s.clientBehind(n, leash.WithLease(shortLease))))
	n.blackHole()
	s.gives(finish(returning("unstored")), "unstored", leash.ErrLostAfterSuccess)
	s.gives(s.do(job(s.client()), returning("second")), "second", nil)
}

// testRunOutlastsItsLease tries again if a busy machine costs the lease, which the run must then be told.
func testRunOutlastsItsLease(s *scene) {
	runner, other := job(s.client(leash.WithLease(shortLease))), job(s.client())
	for {
		_, finish := s.running(runner)
		waiter := s.begin(other, returning("second"))
		got := finish(func(context.Context) ([]byte, error) {
			time.Sleep(3 * shortLease / 2)
			return []byte("first"), nil
		})
		kept := await(s, "the result", waiter)
		if got.err == nil {
			s.gives(kept, "first", nil)
			return
		}
		s.gives(got, "first", leash.ErrLostAfterSuccess)
		s.forgets(other, true)
	}
}
