//go:build interop

package interop

import (
	"context"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

// An RFairLock's waiter hears only a call by name. Without one it sleeps for the TTL that it saw, which outlasts the test.
func goWakesFairJava(s *pair) {
	for variant, free := range map[string]func(*pair, *leash.Hold){
		"unlocked": func(s *pair, hold *leash.Hold) { s.OK(hold.Unlock()) },
		"forced": func(s *pair, _ *leash.Hold) {
			expect(s, true)(s.Client().GetLock(s.Key).ForceUnlock(s.Ctx))
		},
		"exported": func(s *pair, hold *leash.Hold) {
			s.OK(ErrorOf(leash.Export(hold.Context(), s.Key)))
			s.OK(hold.Unlock())
		},
		"imported": func(s *pair, hold *leash.Hold) {
			inner := s.imported(hold, leash.Fair())
			s.OK(hold.Unlock())
			s.OK(inner.Unlock())
		},
		"with-go-waiting": func(s *pair, hold *leash.Hold) {
			lock, result := s.Client().GetLock(s.Key, leash.Fair()), make(chan error, 1)
			// It may get in only after Java's last unlock, and the fixture's context ends before any clean-up runs.
			go func() { result <- lock.Do(context.WithoutCancel(s.Ctx), Nothing) }()
			s.Cleanup(func() { s.OK(Receive(s, result)) })
			s.Eventually("Go to queue", func() bool { return s.Queued() == 1 })
			s.OK(hold.Unlock())
		},
	} {
		s.sub(variant, func(s *pair) {
			hold := s.Lock(s.Client().GetLock(s.Key, leash.Fair()))
			first := s.parkJava(s.java(), lockChannel, "lock", "fair", s.Key)
			second := s.parkJava(s.java(), lockChannel, "lock", "fair", s.Key)
			free(s, hold)
			for _, waiting := range []call{first, second} {
				waiting.wait()
				waiting.do("unlock", "fair", s.Key)
			}
		})
	}
}

// An RFairLock's release tells only Java's own queue. Each round ends long before the usual recheck, and load can only delay.
func goNoticesFairJava(s *pair) {
	lock, java := s.Client().GetLock(s.Key, leash.Fair()), s.java()
	s.wantOneRoundWithin(100*time.Millisecond, func() time.Duration {
		java.do("lock", "fair", s.Key)
		result := Go(func() error { return lock.Do(s.Ctx, Nothing) })
		s.Eventually("Go to subscribe", func() bool { return s.Queued() == 1 && s.listening(lockChannel) })
		time.Sleep(settle)
		released := time.Now()
		java.do("unlock", "fair", s.Key)
		s.OK(<-result)
		return time.Since(released)
	})
}
