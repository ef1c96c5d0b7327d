package sim

import (
	"flag"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first round; each further round takes the next")
	onlyLock   = flag.String("lock", "", "play only the rounds of one of: "+strings.Join(slices.Compact(slices.Clone(locks)), ", "))
	operations = flag.Int("operations", 100_000, "how many calls and Unlocks to simulate")
)

type totals struct {
	calls, unlocks, passed, refused, cancelled, unavailable, lostEarly, lost, trips, faults int
	handOffs, repeats, extensions, failedExtensions, onlyWoken, localReentries              int
}

func (t *totals) add(o totals) {
	*t = totals{
		t.calls + o.calls, t.unlocks + o.unlocks, t.passed + o.passed, t.refused + o.refused, t.cancelled + o.cancelled,
		t.unavailable + o.unavailable, t.lostEarly + o.lostEarly, t.lost + o.lost, t.trips + o.trips, t.faults + o.faults,
		t.handOffs + o.handOffs, t.repeats + o.repeats, t.extensions + o.extensions, t.failedExtensions + o.failedExtensions,
		t.onlyWoken + o.onlyWoken, t.localReentries + o.localReentries,
	}
}

// play skips a round that does not suit.
func play(t *testing.T, seed uint64, planted bug, suits func(*round) bool) (r *round) {
	synctest.Test(t, func(*testing.T) {
		r = newRound(seed, planted)
		defer r.close()
		if suits(r) {
			r.run()
		}
	})
	return r
}

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // little stays alive, so collections would be frequent
	if *onlyLock != "" && !slices.Contains(locks, *onlyLock) {
		t.Fatalf("no round has a lock %q", *onlyLock)
	}
	var sum totals
	seed, failed, start := *firstSeed, 0, time.Now()
	for ; sum.calls+sum.unlocks < *operations && failed < 20; seed++ {
		r := play(t, seed, none, func(r *round) bool { return *onlyLock == "" || r.lock == *onlyLock })
		sum.add(r.totals)
		for broken, how := range r.objections {
			t.Errorf("seed %d, %v: %s: %s", seed, r, broken, how)
		}
		failed += min(len(r.objections), 1)
	}
	done := sum.calls + sum.unlocks
	t.Logf("%d operations, %.0f a second; seeds %d to %d, of which %d failed",
		done, float64(done)/time.Since(start).Seconds(), *firstSeed, seed-1, failed)
	t.Logf("%d calls: %d held and unlocked, %d past a latch, %d not acquired, %d ended by their context, %d unavailable, %d lost on the way",
		sum.calls, sum.unlocks, sum.passed, sum.refused, sum.cancelled, sum.unavailable, sum.lostEarly)
	t.Logf("%d holds lost; %d round trips; %d faults", sum.lost, sum.trips, sum.faults)
	t.Logf("%d hand-offs: %d told twice, %d taken without asking, of which %d were never extended; %d releases only woke; %d local re-entries",
		sum.handOffs, sum.repeats, sum.extensions, sum.failedExtensions, sum.onlyWoken, sum.localReentries)
	if *onlyLock == "" && done >= 100_000 && min(sum.extensions, sum.onlyWoken, sum.localReentries) == 0 {
		t.Error("a part of the fast path was never taken")
	}
}

// bug is a flaw planted in the backend.
type bug string

const (
	none              bug = ""
	readsBesideWrite  bug = "a reader enters beside a writer"
	leaseCutShort     bug = "a lease is cut short"
	placeLeftBehind   bug = "a release leaves the place"
	retryAtOnce       bug = "a refusal says to ask at once"
	nobodyWoken       bug = "nobody is woken"
	queueIgnored      bug = "the queue is ignored"
	placeLastsLong    bug = "a place lasts too long"
	wokenLate         bug = "wake-ups dawdle"
	leaverWakesNobody bug = "a place that an attempt removed wakes nobody"
	silentAtOnce      bug = "any wait counts as silence"
	handsOffHeldLock  bug = "a leaver hands off a lock that is held"
	offerOverstated   bug = "an offer outlasts its place"
	extendsNothing    bug = "an extension extends nothing"
)

func TestPlantedBugsAreCaught(t *testing.T) {
	isCalm := func(r *round) bool { return r.weather == calm }
	handsOff := func(w weather) func(*round) bool {
		return func(r *round) bool { return r.weather == w && r.handsOff && r.lock == "lock" && r.processes > 1 }
	}
	for _, test := range []struct {
		planted bug
		broken  promise
		suits   func(*round) bool // to save time
	}{
		{readsBesideWrite, exclusion, isCalm},
		{leaseCutShort, hearsFirst, isCalm},
		{placeLeftBehind, nothingLeft, isCalm},
		{retryAtOnce, noBusyWait, isCalm},
		{nobodyWoken, noLostWakeUp, isCalm},
		{leaverWakesNobody, noLostWakeUp, func(r *round) bool { return isCalm(r) && r.lock == "fair" && r.processes > 2 }},
		{queueIgnored, noStarving, func(r *round) bool { return r.unserved > 0 }},
		{placeLastsLong, deadWaiters, func(r *round) bool { return r.weather == pausing }},
		{wokenLate, fullRate, func(r *round) bool { return r.leastRate() > 0 }},
		{silentAtOnce, trueErrors, isCalm},
		{handsOffHeldLock, exclusion, handsOff(calm)},
		{offerOverstated, hearsFirst, handsOff(stormy)},
		{extendsNothing, hearsFirst, func(r *round) bool { return handsOff(calm)(r) && r.varied }},
	} {
		t.Run(string(test.planted), func(t *testing.T) {
			for seed := range uint64(10_000) {
				if how := play(t, seed, test.planted, test.suits).objections[test.broken]; how != "" {
					t.Logf("seed %d: %s", seed, how)
					return
				}
			}
			t.Errorf("no objection under %q", test.broken)
		})
	}
}
