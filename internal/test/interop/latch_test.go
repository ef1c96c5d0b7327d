//go:build interop

package interop

import (
	"time"
)

func sharedLatch(s *pair) {
	s.sub("java-waits", func(s *pair) {
		latch, java := s.Client().GetCountDownLatch(s.Key), s.java()
		expect(s, true)(latch.TrySetCount(s.Ctx, 3))
		java.want(false, "trySetCount", s.Key, 9)
		waiting := s.parkJava(s.java(), latchChannel, "await", s.Key) // it has no timer

		java.do("countDown", s.Key)
		s.OK(latch.CountDown(s.Ctx))
		java.want(1, "getCount", s.Key)
		if waiting.finished() {
			s.Fatal("Java passed a latch whose count is 1")
		}
		s.OK(latch.CountDown(s.Ctx))
		waiting.wait()
		java.want(0, "getCount", s.Key)
	})

	s.sub("go-waits", func(s *pair) {
		java := s.java()
		s.wantOneRoundWithin(recheck/2, func() time.Duration {
			latch := s.Client().GetCountDownLatch(s.Key)
			java.want(true, "trySetCount", s.Key, 2)
			expect(s, false)(latch.TrySetCount(s.Ctx, 9))
			s.OK(latch.CountDown(s.Ctx))
			expect(s, int64(1))(latch.Count(s.Ctx))

			// No recheck can come within a second of the start.
			start, result := time.Now(), make(chan error, 1)
			go func() { result <- latch.Wait(s.Ctx) }()
			s.Eventually("Go to subscribe", func() bool { return s.listening(latchChannel) })
			time.Sleep(settle)
			if len(result) > 0 {
				s.Fatalf("Go passed a latch whose count is 1: %v", <-result)
			}
			java.do("countDown", s.Key)
			s.OK(<-result)
			return time.Since(start) - settle
		})
	})
}
