package trouble

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
)

// Under overload, every permit that is still to be had is due just before its caller's deadline.
// If those were reserved and then missed, nobody would be served.
func TestWaitReservesOnlyWhatItCanUse(t *testing.T) {
	for _, trip := range []time.Duration{time.Millisecond, 30 * time.Millisecond} {
		inVirtualTime(t, trip.String(), func(s *scene) {
			const interval = 100 * time.Millisecond
			s.ok(s.client.Ping(s.ctx))
			pass(5 * time.Second) // that fast round trip is forgotten
			s.delay.Store(int64(trip))
			for spare := -trip; spare <= 3*trip+10*time.Millisecond; spare += trip / 2 {
				limiter := s.client.GetRateLimiter(spare.String(), 1, interval)
				s.ok(limiter.Wait(s.ctx))
				switch err := limiter.Wait(s.within(s.ctx, interval+spare)); {
				case spare <= 0:
					s.is(err, leash.ErrNotAcquired)
				case spare > 2*trip+6*time.Millisecond, !errors.Is(err, leash.ErrNotAcquired):
					s.ok(err)
				}
			}
		})
	}
}

func TestCauseOfALimitersCall(t *testing.T) {
	for outage, setDown := range outages {
		inVirtualTime(t, outage, func(s *scene) {
			limiter := s.client.GetRateLimiter("n", 1, time.Hour)
			s.ok(limiter.Wait(s.ctx))
			equal(s, limiter.Wait(s.within(s.ctx, 0)), context.DeadlineExceeded)
			equal(s, s.failed.Load().Cause, nil)

			ctx, cancel := context.WithCancel(s.ctx)
			time.AfterFunc(time.Second, cancel)
			equal(s, limiter.Wait(ctx), context.Canceled)
			equal(s, s.failed.Load().Cause, leash.ErrNotAcquired)

			setDown(s, true)
			_, err := limiter.Allow(s.within(s.ctx, time.Second))
			equal(s, err, context.DeadlineExceeded)
			equal(s, s.failed.Load().Cause, leash.ErrUnavailable)
		})
	}
}
