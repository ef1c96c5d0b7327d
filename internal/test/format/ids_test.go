package format

import (
	"slices"
	"testing"

	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
)

const (
	striped = "ids step=1 stripes=3 floor=none stem=app:striped"
	clocks  = "ids step=1 stripes=2 floor=clock stem=app:clocks"
)

// These are sequences as any format version stores them, with no optional field. Their times lie in the past.
func TestStoredSequencesGoOnWithNoOption(t *testing.T) {
	onEachServer(t, func(s *store) {
		s.redis.Do("MSET", "app:plain", "4", "app:plain:leash:allocation:02cn", "1", "{app:plain}:allocation", "5000")
		s.redis.Do("MSET", "app:spring", "43", "app:spring:leash:allocation:0h0k", "1", "{app:spring}:allocation", "5000")
		s.redis.Do("MSET", "app:java", "5001", "{app:java}:allocation", "5000") // as RIdGenerator leaves them
		hashes := map[string][2]string{
			"app:stepped":                     {"ids step=10 stripes=1 floor=none", "31"},
			"app:striped":                     {striped, "100"},
			"app:striped:leash:stripe:1:0b3t": {striped, "100"},
			"app:striped:leash:stripe:2:0kg7": {striped, "103"},
			"app:clock":                       {"ids step=1 stripes=1 floor=clock", "1698525112131331"},
			"app:clocks":                      {clocks, "1698525112156433"},
			"app:clocks:leash:stripe:1:043f":  {clocks, "1698525112156599"},
			"app:orders":                      {"orders step=1 digits=5 utcoffset=0", "1698525112182011"},
		}
		for key, fields := range hashes {
			s.redis.Do("HSET", key, "definition", fields[0], "next", fields[1])
		}
		stored, before := s.redis.Keys(), s.micros()

		EqualSlices(s, s.drawIDs("plain"), 4, 5, 6)
		EqualSlices(s, s.drawIDs("spring"), 43, 44, 45)
		EqualSlices(s, s.drawIDs("java"), 5001, 5002, 5003)
		EqualSlices(s, s.drawIDs("stepped", idgen.Step(10), idgen.Offset(3)), 33, 43, 53)
		EqualSlices(s, s.drawIDs("striped", idgen.Stripes(3)), 100, 102, 104)
		for _, id := range append(s.drawIDs("clock"), s.drawIDs("clocks", idgen.Stripes(2))...) {
			Between(s, "an ID of the clock's", id, before-10_000, s.micros())
		}
		s.OK(ErrorOf(s.client.GetOrderNumbers("orders").Next(s.Ctx)))

		// They keep their shape, so that the client which wrote them can go on too.
		s.wantKeys(stored...)
		s.wantText("app:plain", "7")
		for key, fields := range hashes {
			if got := s.redis.Hash(key); len(got) != 2 || got["definition"] != fields[0] || s.number(got["next"]) <= s.number(fields[1]) {
				s.Fatalf("%s went from %q to %q", key, fields, got)
			}
		}

		// A stripe whose master was down when the name was made counts as the first one does.
		s.redis.Do("DEL", "app:striped:leash:stripe:1:0b3t")
		s.redis.Do("HSET", "app:striped", "next", "200", "pending:1", "1")
		s.client = s.Client()
		if ids := s.drawIDs("striped", idgen.Stripes(3)); ids[2] > 210 {
			s.Fatalf("the stripes gave %d", ids)
		}
	})
}

func TestARewindIsRecordedInPlaceOfTheNumber(t *testing.T) {
	onEachServer(t, func(s *store) {
		rewind := func(opts []idgen.Option, lose ...string) *idgen.Generator {
			ids := s.Client().GetIDGenerator("stock", append(opts, idgen.Start(1), idgen.Block(1))...)
			s.OK(ErrorOf(ids.NextN(s.Ctx, 10)))
			s.redis.Do(lose...)
			s.Is(ErrorOf(ids.Next(s.Ctx)), idgen.ErrRewound)
			return ids
		}
		ids := rewind(nil, "SET", key, "4")
		s.wantText(key, "rewound from 11 to 4")
		s.OK(ids.AdvanceTo(s.Ctx, 50))
		s.wantText(key, "50")

		s.redis.Do("DEL", key)
		ids = rewind([]idgen.Option{idgen.Step(2)}, "DEL", key)
		s.wantHash(map[string]string{"definition": "ids step=2 stripes=1 floor=none", "next": "rewound from 21 to 0"})
		s.OK(ids.AdvanceTo(s.Ctx, 50))
		s.wantHash(map[string]string{"definition": "ids step=2 stripes=1 floor=none", "next": "50", "advanced": "50"})
	})
}

// drawIDs returns three IDs, each from a reservation of its own, sorted.
func (s *store) drawIDs(name string, opts ...idgen.Option) (ids []int64) {
	s.Helper()
	for range 3 {
		id, err := s.client.GetIDGenerator(name, append(opts, idgen.Block(1))...).Next(s.Ctx)
		s.OK(err)
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}
