package fastpath

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/watchdog"
)

func (s *scene) extension() string { return s.kind.script("renew").Source }

func TestShortLeaseCountsFromTheAttemptAndKeepsTheFullMargin(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension())
		defer resume()
		time.Sleep(300 * time.Millisecond)
		hold := s.handTo(c, 0)
		receive(s.fixture, hold.Lost())
		left := time.Duration(s.redis.Int("PTTL", name)) * time.Millisecond
		s.is(context.Cause(hold.Context()), watchdog.ErrExpired)
		s.inTime(left > watchdog.Margin(30*time.Second)-200*time.Millisecond, "the holder heard with "+left.String()+" left")
	})
}

func TestMessageForAnotherAttemptGivesNothing(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension()) // which would expose a false grant
		defer resume()
		s.tell(c.owner, c.attempt+50)
		redistest.Eventually(s, "another attempt", func() bool { return firstPlace(s.redis, queue).attempt > c.attempt })
		s.tell(c.owner, c.attempt)
		s.wantWaiting(c)
	})
}

func TestWaiterAsksIfLittleOfTheShortLeaseIsLeft(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker(leash.WithLease(110 * time.Second))) // its margin leaves 0.4 s of the place
		asked, resume := s.holdAttempt()
		s.release(stranger, 0)
		s.wantWaiting(c)
		receive(s.fixture, asked)
		resume()
		s.served(c)
		s.wantHolders(c.owner)
		equal(s.fixture, s.extended(), true)
	})
}

func TestWaiterWithNoMessageFindsThatItHolds(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		s.releaseUnheard(stranger)
		s.wantHolders(c.owner)
		hold := s.served(c)
		equal(s.fixture, s.extended(), true)
		s.ok(hold.Unlock())
		s.wantHolders("")
	})
}

func TestExtensionIsStartedBeforeLockReturnsAndNotAwaited(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		answered, resume := s.proxy.HoldReply(c.owner)
		defer resume()
		start := time.Now()
		s.handTo(c, 0)
		s.inTime(time.Since(start) < 100*time.Millisecond, "Lock waited for the extension's reply")

		// That one request is enough, though the server has never seen its script.
		receive(s.fixture, answered)
		equal(s.fixture, s.extended(), true)
	})
}

func TestFailedExtensionIsRepeatedAtOnce(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		dropped := s.proxy.DropRequest(s.extension())
		hold := s.handTo(c, 0)
		receive(s.fixture, dropped)
		select {
		case <-hold.Lost():
			s.inTime(false, "the short lease ran out")
		case <-time.After(1300 * time.Millisecond): // past the short lease less its margin
		}
		equal(s.fixture, s.extended(), true)
		s.ok(hold.Unlock())
	})
}

func TestExtensionThatFindsTheLockGoneEndsTheHold(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension())
		defer resume()
		hold := s.handTo(c, 0)
		s.redis.Do("DEL", name)
		resume()
		receive(s.fixture, hold.Lost())
		s.is(context.Cause(hold.Context()), leash.ErrLost)
		s.wantHolders("")
	})
}

func TestRepeatedMessageNeitherGrantsNorReleases(t *testing.T) {
	onEachKind(t, func(s *scene) {
		lock := s.locker()
		c := s.heir(lock)
		hold, next := s.handTo(c, 0), s.call(lock)
		s.tell(c.owner, c.attempt)
		s.wantWaiting(next)
		s.wantHolders(c.owner)
		s.ok(hold.Unlock())
		s.ok(s.served(next).Unlock())
	})
}

func TestLeaverHandsTheLockOn(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		s.enqueue(second, time.Minute, s.kind.heir)
		s.releaseUnheard(stranger)
		c.cancel()
		receive(s.fixture, c.done)
		s.inTime(c.err != nil, "the waiter asked")
		s.awaitHolders(second)
	})
}

// crossAnAttempt hands the lock to a waiter whose next attempt is on its way.
func (s *scene) crossAnAttempt() (c *caller, resume func()) {
	c = s.heir(s.locker())
	asked, resume := s.holdAttempt()
	s.redis.Do("PUBLISH", "leash:wake:"+c.owner[:36], c.owner)
	receive(s.fixture, asked)
	s.release(stranger, 0)
	s.inTime(s.holders() == c.owner, "the place ran out")
	return c, resume
}

func TestAttemptThatCrossesAHandOffIsTheOnlyGrant(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c, resume := s.crossAnAttempt()
		s.wantWaiting(c) // or an Unlock could overtake the attempt, which would then take the lock again
		resume()
		s.ok(s.served(c).Unlock())
		s.wantHolders("")
	})
}

func TestLeaverDoesNotOvertakeItsAttempt(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c, resume := s.crossAnAttempt()
		releases := s.proxy.Count(s.kind.script("release").SHA)
		c.cancel()
		receive(s.fixture, c.done)
		s.is(c.err, context.Canceled)
		equal(s.fixture, releases(), 0)
		resume()
		redistest.Eventually(s, "the release", func() bool { return releases() > 0 })
		s.awaitHolders("")
	})
}
