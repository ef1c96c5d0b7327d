//go:build interop

package interop

import (
	"time"

	"github.com/leash/leash/internal/test/redistest"
)

func sharedLatch(s *scene) {
	s.sub("java-waits", func(s *scene) {
		latch, java := s.client().GetCountDownLatch(s.name), s.java()
		expect(s, true)(latch.TrySetCount(s.ctx, 3))
		java.want(false, "trySetCount", s.name, 9)
		waiting := s.parkJava(s.java(), latchChannel, "await", s.name) // it has no timer

		java.do("countDown", s.name)
		s.check(latch.CountDown(s.ctx))
		java.want(1, "getCount", s.name)
		if waiting.finished() {
			s.Fatal("Java passed a latch whose count is 1")
		}
		s.check(latch.CountDown(s.ctx))
		waiting.wait()
		java.want(0, "getCount", s.name)
	})

	s.sub("go-waits", func(s *scene) {
		java := s.java()
		s.wantOneRoundWithin(recheck/2, func() time.Duration {
			latch := s.client().GetCountDownLatch(s.name)
			java.want(true, "trySetCount", s.name, 2)
			expect(s, false)(latch.TrySetCount(s.ctx, 9))
			s.check(latch.CountDown(s.ctx))
			expect(s, int64(1))(latch.Count(s.ctx))

			// No recheck can come within a second of the start.
			start, result := time.Now(), make(chan error, 1)
			go func() { result <- latch.Wait(s.ctx) }()
			redistest.Eventually(s.T, "Go to subscribe", func() bool { return s.listening(latchChannel) })
			if time.Sleep(settle); len(result) > 0 {
				s.Fatalf("Go passed a latch whose count is 1: %v", <-result)
			}
			java.do("countDown", s.name)
			s.check(<-result)
			return time.Since(start) - settle
		})
	})
}
