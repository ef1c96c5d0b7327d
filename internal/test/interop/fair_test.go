//go:build interop

package interop

import (
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// An RFairLock's waiter hears only a call by name. Without one it sleeps for the TTL that it saw, which outlasts the test.
func goWakesFairJava(s *scene) {
	for variant, free := range map[string]func(*scene, *leash.Hold){
		"unlocked": func(s *scene, hold *leash.Hold) { s.check(hold.Unlock()) },
		"forced": func(s *scene, _ *leash.Hold) {
			expect(s, true)(s.client().GetLock(s.name).ForceUnlock(s.ctx))
		},
		"exported": func(s *scene, hold *leash.Hold) {
			_, err := leash.Export(hold.Context(), s.name)
			s.check(err)
			s.check(hold.Unlock())
		},
		"imported": func(s *scene, hold *leash.Hold) {
			inner := s.imported(hold, leash.Fair())
			s.check(hold.Unlock())
			s.check(inner.Unlock())
		},
		"with-go-waiting": func(s *scene, hold *leash.Hold) {
			lock, result := s.client().GetLock(s.name, leash.Fair()), make(chan error, 1)
			go func() { result <- lock.Do(s.ctx, doNothing) }()
			s.Cleanup(func() { s.check(<-result) })
			redistest.Eventually(s.T, "Go to queue", func() bool { return s.goWaiters() == 1 })
			s.check(hold.Unlock())
		},
	} {
		s.sub(variant, func(s *scene) {
			hold := s.lock(s.client().GetLock(s.name, leash.Fair()))
			first := s.parkJava(s.java(), lockChannel, "lock", "fair", s.name)
			second := s.parkJava(s.java(), lockChannel, "lock", "fair", s.name)
			free(s, hold)
			for _, waiting := range []call{first, second} {
				waiting.wait()
				waiting.do("unlock", "fair", s.name)
			}
		})
	}
}

// An RFairLock's release tells only Java's own queue. Each round ends long before the usual recheck, and load can only delay.
func goNoticesFairJava(s *scene) {
	lock, java := s.client().GetLock(s.name, leash.Fair()), s.java()
	s.wantOneRoundWithin(100*time.Millisecond, func() time.Duration {
		java.do("lock", "fair", s.name)
		result := make(chan error, 1)
		go func() { result <- lock.Do(s.ctx, doNothing) }()
		redistest.Eventually(s.T, "Go to subscribe", func() bool { return s.goWaiters() == 1 && s.listening(lockChannel) })
		time.Sleep(settle)
		released := time.Now()
		java.do("unlock", "fair", s.name)
		s.check(<-result)
		return time.Since(released)
	})
}
