package engine

import (
	"context"
	"sync/atomic"
)

// gauge is a count whose fall to zero can be awaited. It has no mutex, so a crowd cannot hold up one who changes it.
type gauge struct {
	count atomic.Int64
	zero  atomic.Pointer[chan struct{}] // nil unless somebody waits
}

func (g *gauge) add(n int64) {
	if g.count.Add(n) == 0 && g.zero.Load() != nil {
		if zero := g.zero.Swap(nil); zero != nil {
			close(*zero)
		}
	}
}

// await reports whether the count reached zero before ctx ended.
func (g *gauge) await(ctx context.Context) bool {
	for g.count.Load() != 0 {
		zero := g.zero.Load()
		if zero == nil {
			fresh := make(chan struct{})
			g.zero.CompareAndSwap(nil, &fresh)
			continue
		}
		if g.count.Load() == 0 {
			break
		}
		select {
		case <-*zero:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// crew is a set of goroutines that can be awaited.
type crew struct {
	gauge
	disbanded atomic.Bool
}

// start reports false, and drops the work, once the crew is disbanded.
func (c *crew) start(work func()) bool {
	if c.add(1); c.disbanded.Load() {
		c.add(-1)
		return false
	}
	go func() {
		defer c.add(-1)
		work()
	}()
	return true
}

func (c *crew) disband() { c.disbanded.Store(true) }
