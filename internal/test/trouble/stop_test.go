package trouble

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/leash/leash"
)

// closeDuring closes the client under work that needs so long to stop. It returns how long Close took, and the call's error.
func (s *scene) closeDuring(kind string, toStop time.Duration) (time.Duration, error) {
	done := make(chan error)
	go func() {
		done <- kinds[kind](s.ctx, s.client, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(toStop)
			return context.Cause(ctx)
		})
	}()
	pass(time.Second)
	start := time.Now()
	s.ok(s.client.Close())
	return time.Since(start), <-done
}

func TestCloseWaitsHalfASecondForUnlocks(t *testing.T) {
	for kind := range kinds {
		inVirtualTime(t, kind+"/in time", func(s *scene) {
			took, err := s.closeDuring(kind, 400*time.Millisecond)
			s.is(err, leash.ErrClosed)
			equal(s, took, 400*time.Millisecond)
			equal(s, s.redis.Exists("n") || s.redis.Exists("m"), false)
		})
		inVirtualTime(t, kind+"/too late", func(s *scene) {
			took, err := s.closeDuring(kind, time.Second)
			s.is(err, leash.ErrClosed)
			s.between(took, 400*time.Millisecond, halfSecond)
			equal(s, s.redis.Exists("n"), true)
		})
	}
}

func TestCloseFreesALock(t *testing.T) {
	inVirtualTime(t, "only at its last Unlock", func(s *scene) {
		outer := s.must(s.client.GetLock("n").Lock(s.ctx))
		inner := s.must(s.client.GetLock("n").Lock(outer.Context()))
		go func() { _ = s.client.Close() }()
		pass(100 * time.Millisecond)
		s.is(inner.Unlock(), leash.ErrClosed)
		equal(s, s.redis.Exists("n"), true)
		s.is(outer.Unlock(), leash.ErrClosed)
		equal(s, s.redis.Exists("n"), false)
	})
	inVirtualTime(t, "at a Downgrade too", func(s *scene) {
		write := s.must(s.client.GetReadWriteLock("n").WriteLock().Lock(s.ctx))
		go func() { _ = s.client.Close() }()
		pass(100 * time.Millisecond)
		_, err := write.Downgrade()
		s.is(err, leash.ErrClosed)
		equal(s, s.redis.Exists("n"), false)
	})
	inVirtualTime(t, "and keeps a once's result", func(s *scene) {
		time.AfterFunc(time.Second, func() { _ = s.client.Close() })
		_, err := s.client.GetOnce("n", time.Hour).Do(s.ctx, func(ctx context.Context) ([]byte, error) {
			<-ctx.Done()
			return []byte("first"), nil
		})
		s.is(err, leash.ErrLostAfterSuccess)
		result, err := s.open().GetOnce("n", time.Hour).Do(s.ctx, func(context.Context) ([]byte, error) { return []byte("second"), nil })
		s.ok(err)
		equal(s, string(result), "first")
	})
}

func TestShutdownPassesItsDeadlineByHalfASecondAtMost(t *testing.T) {
	overrun := func(s *scene) {
		start := time.Now()
		s.is(s.client.Shutdown(s.within(s.ctx, time.Second)), context.DeadlineExceeded)
		s.between(time.Since(start), time.Second, time.Second+halfSecond)
	}
	inVirtualTime(t, "and logs what it waited for", func(s *scene) {
		s.must(s.client.GetLock("older").Lock(s.ctx))
		pass(time.Second)
		s.must(s.client.GetMutex("newer").Lock(s.ctx))
		overrun(s)
		equal(s, fmt.Sprint(s.logged("not unlocked in time")[0]), "map[held for:2s locks:2 oldest:[older newer]]")
		equal(s, s.redis.Exists("older"), true)
	})
	for outage, setDown := range outages {
		inVirtualTime(t, outage, func(s *scene) {
			hold := s.must(s.client.GetLock("n").Lock(s.ctx))
			context.AfterFunc(hold.Context(), func() { _ = hold.Unlock() })
			setDown(s, true)
			overrun(s)
		})
		inVirtualTime(t, outage+"/with subscriptions", func(s *scene) {
			s.must(s.client.GetLock("n").Lock(s.ctx))
			s.must(s.open().GetLock("other").Lock(s.ctx))
			go func() { _, _ = s.client.GetLock("other").Lock(s.ctx) }()
			go func() {
				for range s.client.GetElection("office").Watch(s.ctx) { //nolint:revive // until ErrClosed
				}
			}()
			pass(time.Second)
			setDown(s, true)
			overrun(s)
		})
	}
}
