package fastpath

import (
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestLocalReentryDoesNoIO(t *testing.T) {
	t.Parallel()
	s := newFixture(t).sceneOn(redistest.Start(t), lockKind)
	client := s.open(s.proxy.URL(), leash.WithLocalReentry())
	for what, lock := range map[string]leash.Locker{"lock": plain(client, name), "reader": reader(client, name), "writer": writer(client, name)} {
		outer := s.must(lock.Lock(s.ctx))
		s.proxy.BlackHole()
		if err := lock.Do(outer.Context(), nothing); err != nil {
			t.Errorf("%s: %v", what, err)
		}
		s.proxy.Heal()
		s.ok(outer.Unlock())
		equal(s.fixture, s.redis.Int("EXISTS", name), 0)
	}
}

func TestLocalReentryShowsTheDepthSoonAndNeverLessThanOne(t *testing.T) {
	t.Parallel()
	untilInTime(t, "lock", func(f *fixture) {
		s := f.sceneOn(redistest.Start(f), lockKind)
		lock := s.locker(leash.WithLocalReentry())
		outer := s.must(lock.Lock(s.ctx))
		owner := s.holders()
		awaitDepth := func(want int64) {
			start := time.Now()
			redistest.Eventually(f, "the depth", func() bool {
				depth := s.redis.Int("HGET", name, owner)
				equal(f, depth >= 1, true)
				return depth == want
			})
			f.inTime(time.Since(start) < 100*time.Millisecond, "the depth")
		}
		middle := s.must(lock.Lock(outer.Context()))
		inner := s.must(lock.Lock(middle.Context()))
		awaitDepth(3)
		s.ok(inner.Unlock())
		awaitDepth(2)
		s.ok(middle.Unlock())
		awaitDepth(1)

		// A write that is still due must not bring the owner back.
		s.ok(lock.Do(outer.Context(), nothing))
		s.ok(outer.Unlock())
		time.Sleep(100 * time.Millisecond)
		s.wantHolders("")
	})
}
