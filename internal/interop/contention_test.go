//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/redistest"
)

// crowd is who contends, and how long each works under the lock after one round trip.
type crowd struct {
	clients, goroutines, threads int
	work                         time.Duration
}

// Shares are counted in turns, not in time, so a slow machine changes only how long this takes.
const (
	turnsMeasured = 1000
	leastShare    = 0.02
)

func steadyContention(s *scene) {
	for _, c := range []crowd{
		{clients: 1, goroutines: 4, threads: 4},
		{clients: 4, goroutines: 1, threads: 4},
		{clients: 1, goroutines: 4, threads: 1, work: time.Millisecond},
		{clients: 1, goroutines: 1, threads: 4, work: time.Millisecond},
	} {
		s.sub(fmt.Sprintf("%dx%d-go-%d-java-%v", c.clients, c.goroutines, c.threads, c.work), c.contend)
	}
}

func (c crowd) contend(s *scene) {
	turnsName := s.name + ":turns"
	doors := s.lock(s.client().GetLock(s.name))
	theirs := []call{s.parkJava(s.java(), lockChannel, "contend", s.name, turnsName, c.work.Milliseconds())}
	for len(theirs) < c.threads {
		theirs = append(theirs, s.java().start("contend", s.name, turnsName, c.work.Milliseconds()))
	}

	ctx, stop := context.WithCancel(s.ctx)
	var contending sync.WaitGroup
	defer contending.Wait()
	defer stop()
	var mu sync.Mutex
	var ours []int64
	for range c.clients {
		client := s.client()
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
					err := client.GetLock(s.name).Do(ctx, func(context.Context) error { return takeTurn(s.ctx) })
					if err != nil && !errors.Is(err, context.Canceled) {
						s.Error(err)
						return
					}
				}
			})
		}
	}
	redistest.Eventually(s.T, "Go to queue", func() bool { return s.goWaiters() == c.clients })
	start := time.Now()
	s.check(doors.Unlock())

	for turns, taken := s.client().GetAtomicLong(turnsName), int64(0); taken < turnsMeasured; time.Sleep(20 * time.Millisecond) {
		var err error
		taken, err = turns.Get(s.ctx)
		s.check(err)
	}
	elapsed := time.Since(start)
	s.java().do("stop", s.name)
	stop()
	contending.Wait()
	for _, thread := range theirs {
		thread.wait()
	}

	share, goRun, javaRun := tally(ours)
	s.Logf("of %d turns in %v, Go took %.0f%% and Java %.0f%%; the longest runs were %d and %d",
		turnsMeasured, elapsed.Round(time.Millisecond), 100*share, 100*(1-share), goRun, javaRun)
	if min(share, 1-share) < leastShare {
		s.Errorf("one side is shut out: want %.0f%% at least for each", 100*leastShare)
	}
}

// tally returns Go's share of the measured turns, given its own, and each side's longest run.
func tally(ours []int64) (share float64, goRun, javaRun int) {
	slices.Sort(ours)
	taken, run, wasOurs := 0, 0, false
	for turn := int64(1); turn <= turnsMeasured; turn++ {
		_, isOurs := slices.BinarySearch(ours, turn)
		if isOurs != wasOurs {
			run, wasOurs = 0, isOurs
		}
		if run++; isOurs {
			taken, goRun = taken+1, max(goRun, run)
		} else {
			javaRun = max(javaRun, run)
		}
	}
	return float64(taken) / turnsMeasured, goRun, javaRun
}
