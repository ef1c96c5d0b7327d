//go:build interop

package interop

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
)

func sharedAtomicLong(s *pair) {
	counter, java := s.Client().GetAtomicLong(s.Key), s.java()
	expect(s, true)(counter.CompareAndSet(s.Ctx, 0, -5))
	java.want(2, "addAndGet", s.Key, 7)
	expect(s, int64(3))(counter.IncrementAndGet(s.Ctx))
	java.want(false, "compareAndSet", s.Key, 2, 0)

	// Past 2^53 a double would round.
	const big = int64(math.MaxInt64 - 2)
	java.want(true, "compareAndSet", s.Key, 3, big)
	expect(s, false)(counter.CompareAndSet(s.Ctx, big-1, 0))
	expect(s, big+1)(counter.AddAndGet(s.Ctx, 1))
	java.want(big+1, "get", s.Key)
	java.do("set", s.Key, -big)
	expect(s, -big)(counter.GetAndSet(s.Ctx, 0))
	java.want(0, "get", s.Key)

	java.do("set", s.Key, 41)
	java.want(true, "expire", s.Key, time.Hour.Milliseconds())
	expect(s, int64(42))(counter.IncrementAndGet(s.Ctx))
	java.want(true, "clearExpire", s.Key)
	expect(s, true)(counter.Expire(s.Ctx, time.Hour))
	java.want(43, "addAndGet", s.Key, 1)
	java.want(true, "clearExpire", s.Key)
	expect(s, int64(43))(counter.GetAndDelete(s.Ctx))
	java.want(0, "get", s.Key)
}

func sharedIDGenerator(s *pair) {
	s.sub("go-first", func(s *pair) {
		ids := s.Client().GetIDGenerator(s.Key, idgen.Start(1), idgen.Block(1))
		expect(s, int64(1))(ids.Next(s.Ctx))
		s.java().want("2 4", "drawIds", s.Key, 3)
		expect(s, int64(5002))(ids.Next(s.Ctx)) // Java has taken its default block
	})
	s.sub("java-first", func(s *pair) {
		s.java().want("1 1", "drawIds", s.Key, 1)
		s.Is(ErrorOf(s.Client().GetAtomicLong(s.Key).GetAndDelete(s.Ctx)), leash.ErrInvalid)
		expect(s, int64(5001))(s.Client().GetIDGenerator(s.Key).Next(s.Ctx))
	})
	s.sub("initialised", func(s *pair) {
		ids, java := s.Client().GetIDGenerator(s.Key, idgen.Block(1)), s.java()
		java.want(true, "tryInit", s.Key, 100, 10)
		expect(s, int64(100))(ids.Next(s.Ctx))
		java.want("101 101", "drawIds", s.Key, 1)
		expect(s, int64(111))(ids.Next(s.Ctx))
		s.OK(ids.AdvanceTo(s.Ctx, 1000))
		java.want("1000 1000", "drawIds", s.Key, 1)
	})
	s.sub("rewound", func(s *pair) {
		ids, java := s.Client().GetIDGenerator(s.Key, idgen.Start(1), idgen.Block(1)), s.java()
		expect(s, int64(1))(ids.Next(s.Ctx))
		s.OK(s.Client().GetAtomicLong(s.Key).Set(s.Ctx, 1))
		s.Is(ErrorOf(ids.Next(s.Ctx)), idgen.ErrRewound)
		// Redisson reports no error: it repeats its script until that succeeds.
		before := s.redis.Calls("incrby")
		drawing := java.start("drawIds", s.Key, 1)
		s.Eventually("Java's retries", func() bool { return drawing.finished() || s.redis.Calls("incrby") > before+10 })
		s.OK(ids.AdvanceTo(s.Ctx, 1000))
		Equal(s, drawing.wait(), "1000 1000")
	})
	s.sub("other-layout", func(s *pair) {
		s.java().want("1 1", "drawIds", s.Key, 1)
		s.Is(ErrorOf(s.Client().GetIDGenerator(s.Key, idgen.Step(10)).Next(s.Ctx)), idgen.ErrConflict)
	})
}

// Both sides draw in each round, so their blocks interleave whichever is faster.
func millionIDs(s *pair) {
	const rounds, drawers, each = 10, 2, 25_000
	generator, java := s.Client().GetIDGenerator(s.Key, idgen.Block(700)), s.java()
	java.want(true, "tryInit", s.Key, 1, 900)

	var ids []int64
	for range rounds {
		var theirs [drawers]call
		var ours [drawers][]int64
		var failures [drawers]error
		var drawing sync.WaitGroup
		for i := range drawers {
			theirs[i] = java.sibling().start("drawIds", s.Key, each)
			drawing.Go(func() {
				for len(ours[i]) < each && failures[i] == nil {
					var id int64
					id, failures[i] = generator.Next(s.Ctx)
					ours[i] = append(ours[i], id)
				}
			})
		}
		drawing.Wait()
		for i := range drawers {
			s.OK(failures[i])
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
