package history

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/test/redistest"

	. "github.com/leash/leash/internal/test/harness"
)

var (
	duration = flag.Duration("history.duration", 10*time.Second, "start new rounds for this long")
	seedFlag = flag.Uint64("history.seed", 0, "seed of the faults and the workload; 0 picks one")
)

const (
	// lease is short so that faults outlast it. A busy machine then loses holds, which is no violation.
	lease  = 500 * time.Millisecond
	outage = 3 * lease
)

func TestMain(m *testing.M) {
	if !redistest.Available() {
		*duration = 2 * time.Second // a first look; the flag still wins
	}
	Roles["sleeper"] = beSleeper
	Main(m)
}

func TestHistory(t *testing.T) {
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < *duration+Patience {
		t.Fatalf("-history.duration=%v needs a longer -timeout", *duration)
	}
	seed, end, all := pickSeed(t), time.Now().Add(*duration), newTotals()

	// Not t.Parallel, which would run only one for each core: they mostly wait.
	var running sync.WaitGroup
	for name, start := range map[string]func(*testing.T) *topology{
		"miniredis": startMiniredis, "standalone": startStandalone, "cluster": startCluster, "sentinel": startSentinel,
	} {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { runRounds(t, newRun(t, start(t), seed, all), end) })
		})
	}
	running.Wait()
	t.Logf("seed %d\n%v", seed, all)
}

func runRounds(t *testing.T, r *run, end time.Time) {
	onRedis := r.topology.name != "miniredis"
	if onRedis {
		r.sleeper = r.startSleeper()
		for i := range processCount {
			r.shops = append(r.shops, startProcess(t, r.topology, fmt.Sprint("shop ", i), false))
		}
	}
	for i := 0; i < processCount && !r.topology.acked; i++ { // WithReplicaAck turns hand-off and combining off
		r.fast = append(r.fast, startProcess(t, r.topology, fmt.Sprint("fast client ", i), true))
	}
	goesOn := func() bool { return time.Now().Before(end) || r.missedFastPath() && time.Since(end) < Patience }
	for more := true; more && !t.Failed(); more = goesOn() {
		round := r.nextRound()
		round.play(round.injectFaults)
		round.settle()
		if onRedis {
			round.overload()
		}
		round.awaitEmpty()
		for _, v := range round.check() {
			r.totals.add(violations, v.promise, 1)
			t.Errorf("seed %d, round %d: %v", r.seed, round.number, v)
		}
		if t.Failed() {
			t.Logf("the faults of round %d:\n%s", round.number, round.record.timeline())
		}
		r.totals.add(rounds, r.topology.name, 1)
	}
	handOffs, combinedCalls := r.fastSteps()
	r.totals.add(fastPath, "hand-offs", handOffs)
	r.totals.add(fastPath, "combined calls", combinedCalls)
	if !t.Failed() && r.missedFastPath() {
		t.Errorf("the fast clients had %d hand-offs and %d combined calls", handOffs, combinedCalls)
	}
}

func pickSeed(t *testing.T) uint64 {
	seed := *seedFlag
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	t.Logf("-history.seed=%d", seed)
	return seed
}
