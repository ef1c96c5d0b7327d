//go:build interop

package interop

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

func sharedAtomicLong(s *scene) {
	counter, java := s.client().GetAtomicLong(s.name), s.java()
	expect(s, true)(counter.CompareAndSet(s.ctx, 0, -5))
	java.want(2, "addAndGet", s.name, 7)
	expect(s, int64(3))(counter.IncrementAndGet(s.ctx))
	java.want(false, "compareAndSet", s.name, 2, 0)

	// Past 2^53 a double would round.
	const big = int64(math.MaxInt64 - 2)
	java.want(true, "compareAndSet", s.name, 3, big)
	expect(s, false)(counter.CompareAndSet(s.ctx, big-1, 0))
	expect(s, big+1)(counter.AddAndGet(s.ctx, 1))
	java.want(big+1, "get", s.name)
	java.do("set", s.name, -big)
	expect(s, -big)(counter.GetAndSet(s.ctx, 0))
	java.want(0, "get", s.name)

	java.do("set", s.name, 41)
	java.want(true, "expire", s.name, time.Hour.Milliseconds())
	expect(s, int64(42))(counter.IncrementAndGet(s.ctx))
	java.want(true, "clearExpire", s.name)
	expect(s, true)(counter.Expire(s.ctx, time.Hour))
	java.want(43, "addAndGet", s.name, 1)
	java.want(true, "clearExpire", s.name)
	expect(s, int64(43))(counter.GetAndDelete(s.ctx))
	java.want(0, "get", s.name)
}

func sharedIDGenerator(s *scene) {
	s.sub("go-first", func(s *scene) {
		ids := s.client().GetIDGenerator(s.name, idgen.Start(1), idgen.Block(1))
		expect(s, int64(1))(ids.Next(s.ctx))
		s.java().want("2 4", "drawIds", s.name, 3)
		expect(s, int64(5002))(ids.Next(s.ctx)) // Java has taken its default block
	})
	s.sub("java-first", func(s *scene) {
		s.java().want("1 1", "drawIds", s.name, 1)
		if _, err := s.client().GetAtomicLong(s.name).GetAndDelete(s.ctx); !errors.Is(err, leash.ErrInvalid) {
			s.Fatalf("deleting the counter of Java's generator gave %v, want ErrInvalid", err)
		}
		expect(s, int64(5001))(s.client().GetIDGenerator(s.name).Next(s.ctx))
	})
	s.sub("initialised", func(s *scene) {
		ids, java := s.client().GetIDGenerator(s.name, idgen.Block(1)), s.java()
		java.want(true, "tryInit", s.name, 100, 10)
		expect(s, int64(100))(ids.Next(s.ctx))
		java.want("101 101", "drawIds", s.name, 1)
		expect(s, int64(111))(ids.Next(s.ctx))
		s.check(ids.AdvanceTo(s.ctx, 1000))
		java.want("1000 1000", "drawIds", s.name, 1)
	})
	s.sub("rewound", func(s *scene) {
		ids, java := s.client().GetIDGenerator(s.name, idgen.Start(1), idgen.Block(1)), s.java()
		expect(s, int64(1))(ids.Next(s.ctx))
		s.check(s.client().GetAtomicLong(s.name).Set(s.ctx, 1))
		if _, err := ids.Next(s.ctx); !errors.Is(err, idgen.ErrRewound) {
			s.Fatalf("a counter that was set back gave %v, want ErrRewound", err)
		}
		// Redisson reports no error: it repeats its script until that succeeds.
		before := s.redis.Calls("incrby")
		drawing := java.start("drawIds", s.name, 1)
		redistest.Eventually(s.T, "Java's retries", func() bool { return drawing.finished() || s.redis.Calls("incrby") > before+10 })
		s.check(ids.AdvanceTo(s.ctx, 1000))
		if got := drawing.wait(); got != "1000 1000" {
			s.Fatalf("Java drew %s from a counter that went back", got)
		}
	})
	s.sub("other-layout", func(s *scene) {
		s.java().want("1 1", "drawIds", s.name, 1)
		if _, err := s.client().GetIDGenerator(s.name, idgen.Step(10)).Next(s.ctx); !errors.Is(err, idgen.ErrConflict) {
			s.Fatalf("a stepped generator on Java's name gave %v, want ErrConflict", err)
		}
	})
}

// Both sides draw in each round, so their blocks interleave whichever is faster.
func millionIDs(s *scene) {
	const rounds, drawers, each = 10, 2, 25_000
	generator, java := s.client().GetIDGenerator(s.name, idgen.Block(700)), s.java()
	java.want(true, "tryInit", s.name, 1, 900)

	var ids []int64
	for range rounds {
		var theirs [drawers]call
		var ours [drawers][]int64
		var failures [drawers]error
		var drawing sync.WaitGroup
		for i := range drawers {
			theirs[i] = java.sibling().start("drawIds", s.name, each)
			drawing.Go(func() {
				for len(ours[i]) < each && failures[i] == nil {
					var id int64
					id, failures[i] = generator.Next(s.ctx)
					ours[i] = append(ours[i], id)
				}
			})
		}
		drawing.Wait()
		for i := range drawers {
			s.check(failures[i])
			ids = append(ids, ours[i]...)
			for run := range slices.Chunk(strings.Fields(theirs[i].wait()), 2) {
				for id, last := s.number(run[0]), s.number(run[1]); id <= last; id++ {
					ids = append(ids, id)
				}
			}
		}
	}
	drawn := len(ids)
	slices.Sort(ids)
	if distinct := len(slices.Compact(ids)); drawn != 1_000_000 || distinct != drawn {
		s.Fatalf("%d IDs were drawn, and %d are distinct; want 1000000 of each", drawn, distinct)
	}
}
