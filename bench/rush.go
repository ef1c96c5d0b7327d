package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	overload     = 3 // buyers for each sale that the limit allows
	rushTimeouts = 3 // a rush's length, in timeouts: long enough that buyers give up
)

// rushShape is the closed loop that warms up a rush and finds its limit.
var rushShape = shape{network: delayed, clients: 4, callers: 16, names: 1, sale: true}

// rush is an open loop: buyers keep arriving, however many are already waiting.
type rush struct {
	timeout   time.Duration // of a buyer's wait
	perSecond float64       // arrivals, the same for every contender; zero until the first run
}

func rushers(timeout time.Duration) []entrant {
	u := &rush{timeout: timeout}
	var entrants []entrant
	for _, c := range append(slices.Clone(libraries), inMemory) {
		entrants = append(entrants, entrant{c.name, c.role, func(r *rig, _ time.Duration) (sample, error) { return u.run(r, c) }})
	}
	return entrants
}

// findPace takes the best of a few runs, since a slow spell of the machine would make the rush too gentle.
func (u *rush) findPace(r *rig) error {
	for range 3 {
		s, err := inMemory.racer(rushShape).run(r, u.timeout/4)
		if err != nil {
			return err
		}
		u.perSecond = max(u.perSecond, overload*max(s[rate], 1))
	}
	return nil
}

func (u *rush) run(r *rig, c contender) (sample, error) {
	if u.perSecond == 0 {
		if err := u.findPace(r); err != nil {
			return nil, fmt.Errorf("finding the limit: %w", err)
		}
	}
	t, err := c.openTrack(r, rushShape)
	if err != nil {
		return nil, err
	}
	defer t.close()
	if err := t.warmUp(t.race, u.timeout/10); err != nil {
		return nil, err
	}

	shop := &shop{track: t, timeout: u.timeout, length: rushTimeouts * u.timeout, served: make([]int64, t.clients)}
	if err := crew(1, shop.length, func(ctx context.Context, _ int) error { return shop.admit(ctx, u.perSecond) }); err != nil {
		return nil, err
	}
	return sample{
		rate:     sum(shop.served) / shop.length.Seconds(),
		lastRate: float64(shop.late) / u.timeout.Seconds(),
		share:    worstShare(shop.served),
		arrivals: u.perSecond,
	}, t.checkSales(shop.total)
}

// shop is one contender's run of a rush.
type shop struct {
	track
	timeout, length time.Duration
	start           time.Time
	inside          atomic.Int32

	mu     sync.Mutex // the lock under test is not trusted with the counts
	served []int64    // sales begun before the end, by client
	late   int64      // those of them in the last timeout's length
	total  int64
	err    error // the first
}

// admit lets buyers in at even intervals, to each client in turn, and sends home those who wait at the end.
func (s *shop) admit(ctx context.Context, perSecond float64) error {
	ctx, closeDoors := context.WithCancel(ctx)
	var buyers sync.WaitGroup
	s.start = time.Now()
	interval := time.Duration(float64(time.Second) / perSecond)
	for i, due := 0, time.Duration(0); due < s.length; i, due = i+1, due+interval {
		time.Sleep(due - time.Since(s.start))
		buyers.Go(func() {
			if err := s.buy(ctx, i%s.clients); err != nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				if s.err == nil {
					s.err = err
				}
			}
		})
	}
	time.Sleep(s.length - time.Since(s.start))
	closeDoors()
	buyers.Wait()
	return s.err
}

func (s *shop) buy(ctx context.Context, client int) error {
	deadline := time.Now().Add(s.timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	hold, err := s.opened[client].lock(ctx, s.name)
	if err != nil {
		// A socket's deadline can pass just before the context's timer fires.
		if ctx.Err() != nil || !time.Now().Before(deadline) {
			return nil
		}
		return err
	}
	if s.inside.Add(1) != 1 {
		err = errOverlap
	}
	s.count(client)
	err = errors.Join(err, s.sell())
	s.inside.Add(-1)
	return errors.Join(err, hold.Unlock())
}

func (s *shop) count(client int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total++
	if left := s.length - time.Since(s.start); left > 0 {
		s.served[client]++
		if left <= s.timeout {
			s.late++
		}
	}
}
