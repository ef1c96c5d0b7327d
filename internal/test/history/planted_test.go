package history

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/embedded"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"

	. "github.com/leash/leash/internal/test/harness"
)

// TestPlantedBugs harms Redis off the record, as a bug would, and expects the checker to object.
func TestPlantedBugs(t *testing.T) {
	deleting := func(names ...string) func(*round, *embedded.Server) {
		return func(_ *round, s *embedded.Server) {
			for _, name := range names {
				s.Del(name)
			}
		}
	}
	seed := pickSeed(t)
	var running sync.WaitGroup
	defer running.Wait()
	for name, bug := range map[string]struct {
		jobs     []func(*worker, context.Context)
		breaks   string
		sabotage func(*round, *embedded.Server)
	}{
		"held keys vanish": {jobs, exclusion, deleting(lockNames...)},
		"counter is rewound": {jobs, unique, func(r *round, s *embedded.Server) {
			if counter := r.sequenceName(sequences[0]); s.Exists(counter) {
				_ = s.Set(counter, "1")
			}
			r.processes[0].crash() // a new client cannot know
			time.Sleep(pace)
		}},
		"tokens fall": {jobs, rising, func(r *round, s *embedded.Server) {
			s.SetTime(r.record.start.Add(-r.record.now()))
			s.Del(keys.Fence("", "", false))
		}},
		"office vanishes": {coordination, exclusion, deleting(officeName)},
		"debt vanishes":   {coordination, withinRate, deleting(quotaName)},
		"results vanish": {coordination, oneResult, func(r *round, s *embedded.Server) {
			for _, key := range s.Keys() {
				if keepsResult(r.topology.nodes[0], key) {
					s.Del(key)
				}
			}
		}},
		"leader is misnamed": {coordination, trueLeader, func(r *round, _ *embedded.Server) {
			// A leader who resigns takes the name for the application's data and leaves it, which would end all elections.
			const misname = "return redis.call('pttl', KEYS[1]) > 0 and redis.call('hset', KEYS[1], 'id', 'nobody') or redis.call('del', KEYS[1])"
			r.topology.nodes[0].Do("EVAL", misname, "1", officeName)
		}},
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := startEmbedded(t)
				r := newRun(t, singleServer("miniredis", redistest.Dial(t, s.Addr()), nil), seed, newTotals())
				r.jobs = bug.jobs
				expectViolation(t, r, bug.breaks, func(r *round) { bug.sabotage(r, s) })
			})
		})
	}
}

func expectViolation(t *testing.T, r *run, promise string, sabotage func(*round)) {
	for end := time.Now().Add(2 * Patience); time.Now().Before(end); {
		round := r.nextRound()
		round.play(func() {
			for ; round.record.now() < 2*lease; time.Sleep(3 * poll) {
				sabotage(round)
			}
		})
		found := round.check()
		if i := slices.IndexFunc(found, func(v violation) bool { return v.promise == promise }); i >= 0 {
			t.Log("caught", found[i])
			return
		}
	}
	t.Errorf("the checker found no violation of %s", promise)
}
