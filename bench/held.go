package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/leash/leash"
)

const (
	heldCallers = 64
	renewals    = 4 // one more than fit in a lease, so that a lock that is not renewed is lost
)

func holder(count int) []entrant {
	return []entrant{{"leash", subject, func(r *rig, _ time.Duration) (sample, error) { return holdMany(r, count) }}}
}

// holdMany measures what it costs to take count locks, and to keep them past their lease.
func holdMany(r *rig, count int) (sample, error) {
	s, stem := r.site(loopback), r.freshKey()
	c, err := leash.Open(s.addr, leash.WithLease(r.heldLease))
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	// The holds outlive their callers, so they cannot have the callers' contexts.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := c.Ping(ctx); err != nil { // the connection's buffers are no cost of a lock
		return nil, err
	}
	holds := make([]*leash.Hold, count)
	each := func(do func(i int) error) error {
		return crew(heldCallers, time.Duration(count)*time.Millisecond, func(bound context.Context, caller int) error {
			defer context.AfterFunc(bound, cancel)()
			for i := caller; i < count; i += heldCallers {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}

	heapBefore, start := liveHeap(), time.Now()
	err = each(func(i int) (err error) {
		holds[i], err = c.GetLock(stem + strconv.Itoa(i)).Lock(ctx)
		if err == nil {
			_ = holds[i].Context() // a holder's work asks for it, so its memory counts
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	n := float64(count)
	result := sample{takeEach: time.Since(start).Seconds() / n}

	runtime.GC()
	read, goBefore := s.meter(), goCPU()
	time.Sleep(r.heldLease / 3 * renewals)
	used := read()
	heapHolding := liveHeap()
	result[renewEach] = (used.redisCPU + goCPU() - goBefore) / n / renewals

	// Unlock asks Redis, so it also finds a loss that the client has not noticed.
	gone := make([]bool, count)
	err = each(func(i int) error {
		err := holds[i].Unlock()
		gone[i] = errors.Is(err, leash.ErrLost)
		if gone[i] {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("unlock: %w", err)
	}
	// What earlier loads left behind may have been freed meanwhile, which would flatter the figure.
	clear(holds)
	result[heapEach] = (heapHolding - min(heapBefore, liveHeap())) / n
	result[lost] = 0
	for _, g := range gone {
		if g {
			result[lost]++
		}
	}
	return result, nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // pools take two cycles to empty
	return float64(memory().HeapAlloc)
}

// goCPU returns the seconds spent in Go code up to the last collection, without the collector's own.
func goCPU() float64 {
	user := []metrics.Sample{{Name: "/cpu/classes/user:cpu-seconds"}}
	metrics.Read(user)
	return user[0].Value.Float64()
}
