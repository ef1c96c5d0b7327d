//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash"
)

// crowd is who contends, and how long each works under the lock after one round trip.
type crowd struct {
	clients, goroutines, threads int
	work                         time.Duration
	within                       int64 // turns by which each side must have had leastTurns, or 0 if neither is owed any
	fair                         bool
}

// Shares are counted in turns, not in time, so a slow machine changes only how long this takes.
const (
	turnsMeasured = 1000
	leastTurns    = 50
)

func steadyContention(s *pair) {
	for _, c := range []crowd{
		{clients: 1, goroutines: 4, threads: 4, within: turnsMeasured},
		{clients: 3, goroutines: 4, threads: 4, within: turnsMeasured},
		// Here each grant to Go serves one caller, and Java has a head start after each.
		{clients: 4, goroutines: 1, threads: 4, within: 3 * turnsMeasured},
		{clients: 1, goroutines: 4, threads: 1, work: time.Millisecond, within: turnsMeasured},
		// Here Go's clients would hand the lock from one to the next, and never leave it free.
		{clients: 4, goroutines: 1, threads: 1, work: time.Millisecond, within: 3 * turnsMeasured},
		{clients: 1, goroutines: 1, threads: 4, work: time.Millisecond, within: turnsMeasured},
	} {
		s.sub(c.String(), c.contend)
	}
}

// Each side has a queue of its own, so neither is owed a share. The lock must only keep going round.
func fairContention(s *pair) {
	for _, c := range []crowd{
		{fair: true, clients: 1, goroutines: 4, threads: 4},
		{fair: true, clients: 4, goroutines: 1, threads: 4},
		{fair: true, clients: 1, goroutines: 4, threads: 1, work: time.Millisecond},
		{fair: true, clients: 1, goroutines: 1, threads: 4, work: time.Millisecond},
	} {
		s.sub(c.String(), c.contend)
	}
}

func (c crowd) String() string {
	return fmt.Sprintf("%dx%d-go-%d-java-%v", c.clients, c.goroutines, c.threads, c.work)
}

func (c crowd) contend(s *pair) {
	turnsName := s.Key + ":turns"
	kind, places, opts := "lock", c.clients, []leash.LockOption(nil)
	if c.fair {
		kind, places, opts = "fair", c.clients*c.goroutines, []leash.LockOption{leash.Fair()}
	}
	doors := s.Lock(s.Client().GetLock(s.Key, opts...))
	theirs := []call{s.parkJava(s.java(), lockChannel, "contend", kind, s.Key, turnsName, c.work.Milliseconds())}
	for len(theirs) < c.threads {
		theirs = append(theirs, s.java().start("contend", kind, s.Key, turnsName, c.work.Milliseconds()))
	}

	ctx, stop := context.WithCancel(s.Ctx)
	var contending sync.WaitGroup
	defer contending.Wait()
	defer stop()
	var mu sync.Mutex
	var ours []int64
	for range c.clients {
		client := s.Client()
		takeTurn := func(ctx context.Context) error {
			turn, err := client.GetAtomicLong(turnsName).IncrementAndGet(ctx)
			mu.Lock()
			ours = append(ours, turn)
			mu.Unlock()
			time.Sleep(c.work)
			return err
		}
		for range c.goroutines {
			contending.Go(func() {
				for ctx.Err() == nil {
					err := client.GetLock(s.Key, opts...).Do(ctx, func(context.Context) error { return takeTurn(s.Ctx) })
					if err != nil && !errors.Is(err, context.Canceled) {
						s.Error(err)
						return
					}
				}
			})
		}
	}
	s.Eventually("Go to queue", func() bool { return s.Queued() == places })
	start := time.Now()
	s.OK(doors.Unlock())

	var taken, fewest int64
	for turns := s.Client().GetAtomicLong(turnsName); taken < turnsMeasured || fewest < leastTurns && taken < c.within; {
		time.Sleep(20 * time.Millisecond)
		var err error
		taken, err = turns.Get(s.Ctx)
		s.OK(err)
		mu.Lock()
		fewest = min(int64(len(ours)), taken-int64(len(ours)))
		mu.Unlock()
	}
	elapsed := time.Since(start)
	s.java().do("stop", s.Key)
	stop()
	contending.Wait()
	for _, thread := range theirs {
		thread.wait()
	}

	share, goRun, javaRun := tally(ours, taken)
	s.Logf("of %d turns in %v, Go took %.0f%% and Java %.0f%%; the longest runs were %d and %d",
		taken, elapsed.Round(time.Millisecond), 100*share, 100*(1-share), goRun, javaRun)
	if c.within > 0 && fewest < leastTurns {
		s.Errorf("one side is shut out: it had %d turns, want %d at least", fewest, leastTurns)
	}
}

// tally returns Go's share of the first so many turns, given its own, and each side's longest run.
func tally(ours []int64, turns int64) (share float64, goRun, javaRun int) {
	slices.Sort(ours)
	taken, run, wasOurs := 0, 0, false
	for turn := int64(1); turn <= turns; turn++ {
		_, isOurs := slices.BinarySearch(ours, turn)
		if isOurs != wasOurs {
			run, wasOurs = 0, isOurs
		}
		run++
		if isOurs {
			taken, goRun = taken+1, max(goRun, run)
		} else {
			javaRun = max(javaRun, run)
		}
	}
	return float64(taken) / float64(turns), goRun, javaRun
}
