package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

func handoffs() []entrant {
	var entrants []entrant
	for _, c := range libraries {
		entrants = append(entrants, entrant{c.name, c.role, c.handoff})
	}
	return append(entrants, entrant{"Redisson", javaPeer, javaHandoff})
}

// handoff times how soon a parked waiter enters after another client calls Unlock.
func (c contender) handoff(r *rig, length time.Duration) (sample, error) {
	clients, err := c.openAll(r.site(loopback), 2, 1)
	if err != nil {
		return nil, err
	}
	defer closeAll(clients)
	clock, err := newAlarm()
	if err != nil {
		return nil, err
	}
	defer clock.close()

	name := r.freshKey()
	var gaps []float64
	stuck := false
	err = crew(1, length, func(ctx context.Context, _ int) error {
		for start := time.Now(); len(gaps) < 2 || time.Since(start) < length; {
			d, err := handOver(ctx, clients[0], clients[1], name, clock)
			if err != nil {
				// As in a race, a peer's stuck waiter is reported; leash's is a failure.
				stuck = c.role == goPeer && ctx.Err() != nil
				if stuck {
					return nil
				}
				return err
			}
			gaps = append(gaps, d.Seconds())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(gaps) < 2 {
		return sample{stalled: 1}, nil
	}
	result, err := gapSample(gaps[1:]) // the first one connected
	if stuck && err == nil {
		result[stalled] = 1
	}
	return result, err
}

func handOver(ctx context.Context, from, to client, name string, clock alarm) (time.Duration, error) {
	first, err := from.lock(ctx, name)
	if err != nil {
		return 0, err
	}
	var entered time.Time
	done := make(chan error, 1)
	go func() {
		second, err := to.lock(ctx, name)
		entered = time.Now()
		if err == nil {
			err = second.Unlock()
		}
		done <- err
	}()
	// Long enough for the waiter to park, and at random so as not to fall in step with one that polls.
	clock.sleep(4*time.Millisecond + rand.N(peerRetry))
	released := time.Now()
	err = errors.Join(first.Unlock(), <-done)
	return entered.Sub(released), err
}

// gapSample sums up gaps in seconds. A negative one is an entry before the Unlock.
func gapSample(gaps []float64) (sample, error) {
	if slices.Min(gaps) < 0 {
		return nil, errOverlap
	}
	return sample{gap: quantile(gaps, 0.5), gapP90: quantile(gaps, 0.9)}, nil
}
