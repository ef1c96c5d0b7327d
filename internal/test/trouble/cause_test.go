package trouble

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
)

type work = func(context.Context) error

// kinds each run work under the name "n".
var kinds = map[string]func(context.Context, *leash.Client, work) error{
	"lock": func(ctx context.Context, c *leash.Client, w work) error { return c.GetLock("n").Do(ctx, w) },
	"fair": func(ctx context.Context, c *leash.Client, w work) error {
		return c.GetLock("n", leash.Fair()).Do(ctx, w)
	},
	"mutex": func(ctx context.Context, c *leash.Client, w work) error { return c.GetMutex("n").Do(ctx, w) },
	"write lock": func(ctx context.Context, c *leash.Client, w work) error {
		return c.GetReadWriteLock("n").WriteLock().Do(ctx, w)
	},
	"read lock": func(ctx context.Context, c *leash.Client, w work) error {
		return c.GetReadWriteLock("n").ReadLock().Do(ctx, w)
	},
	"semaphore": func(ctx context.Context, c *leash.Client, w work) error { return c.GetSemaphore("n", 1).Do(ctx, w) },
	"multi-lock": func(ctx context.Context, c *leash.Client, w work) error {
		return c.GetMultiLock([]string{"m", "n"}).Do(ctx, w)
	},
	"once": func(ctx context.Context, c *leash.Client, w work) error {
		_, err := c.GetOnce("n", time.Hour).Do(ctx, func(ctx context.Context) ([]byte, error) { return nil, w(ctx) })
		return err
	},
	"election": func(ctx context.Context, c *leash.Client, w work) error { return c.GetElection("n").Run(ctx, "me", w) },
}

// timesOut checks that the call gets the context's bare error, and its observer the cause.
func (s *scene) timesOut(ctx context.Context, kind string, cause error) {
	s.Helper()
	s.failed.Store(nil)
	equal(s, kinds[kind](s.within(ctx, time.Second), s.client, nothing), context.DeadlineExceeded)
	equal(s, s.failed.Load().Err, context.DeadlineExceeded)
	equal(s, s.failed.Load().Cause, cause)
}

func TestCauseTellsContentionFromAnOutage(t *testing.T) {
	for kind := range kinds {
		blocker := kind
		if kind == "read lock" {
			blocker = "write lock"
		}
		inVirtualTime(t, kind+"/contention", func(s *scene) {
			for _, holder := range []*leash.Client{s.open(), s.client} {
				_ = kinds[blocker](s.ctx, holder, func(context.Context) error {
					s.timesOut(s.ctx, kind, leash.ErrNotAcquired)
					return context.Canceled // a once keeps no result
				})
			}
			equal(s, s.failed.Load() != nil, true)
		})
		for outage, setDown := range outages {
			inVirtualTime(t, kind+"/"+outage, func(s *scene) {
				s.ok(s.client.Ping(s.ctx))
				setDown(s, true)
				s.timesOut(s.ctx, kind, leash.ErrUnavailable)
			})
		}
	}
}

func TestCauseOfANestedCall(t *testing.T) {
	for _, kind := range []string{"lock", "write lock", "multi-lock"} {
		for outage, setDown := range outages {
			inVirtualTime(t, kind+"/"+outage, func(s *scene) {
				s.ok(kinds[kind](s.ctx, s.client, func(ctx context.Context) error {
					setDown(s, true)
					defer setDown(s, false)
					s.timesOut(ctx, kind, leash.ErrUnavailable)
					return nil
				}))
			})
		}
		inVirtualTime(t, kind+"/behind a sibling", func(s *scene) {
			s.ok(kinds[kind](s.ctx, s.client, func(outer context.Context) error {
				return kinds[kind](outer, s.client, func(context.Context) error {
					s.timesOut(outer, kind, leash.ErrNotAcquired)
					return nil
				})
			}))
		})
	}
}

func TestOtherFailuresHaveNoCause(t *testing.T) {
	for kind, do := range kinds {
		if kind == "election" {
			continue // it does not even stand
		}
		inVirtualTime(t, kind+"/ended before", func(s *scene) {
			equal(s, do(s.within(s.ctx, 0), s.client, nothing), context.DeadlineExceeded)
			equal(s, s.failed.Load().Cause, nil)
		})
	}
	inVirtualTime(t, "MaxWait", func(s *scene) {
		s.must(s.client.GetLock("n").Lock(s.ctx))
		s.is(s.client.GetLock("n", leash.MaxWait(time.Second)).Do(s.ctx, nothing), leash.ErrNotAcquired)
		equal(s, s.failed.Load().Cause, nil)
	})
}
