package sequence

import "sync/atomic"

// block is a span that callers take from without a lock. Whoever moves taken past an index owns that ID.
type block struct {
	span
	taken atomic.Int64 // taken only rises, and may run past count.
}

func (b *block) take(count int64) span {
	high := b.taken.Add(count)
	return b.slice(high-count, high)
}

// halfway is the index whose taker asks for the next block.
func (b *block) halfway() int64 { return b.count >> 1 }

// cache holds reserved IDs in the order of their reservation.
type cache struct {
	// current is the block in use, or nil. Anyone may load it and take from it, but storing it needs sequence.mu.
	current atomic.Pointer[block]
	// queued has the spans that follow current, none of them empty. sequence.mu guards it.
	queued []span
}

func (c *cache) put(ids span) {
	if ids.count > 0 {
		c.queued = append(c.queued, ids)
	}
}

// take returns up to count IDs, and none only if the cache is empty.
func (c *cache) take(count int64) span {
	for {
		if current := c.current.Load(); current != nil {
			ids := current.take(count)
			if ids.count > 0 {
				return ids
			}
		}
		if len(c.queued) == 0 {
			return span{}
		}
		c.current.Store(&block{span: c.queued[0]})
		c.queued = c.queued[1:]
	}
}

// low returns the current block if it is the last one, and more than half used.
func (c *cache) low() *block {
	if current := c.current.Load(); current != nil && len(c.queued) == 0 && current.taken.Load() > current.halfway() {
		return current
	}
	return nil
}

// drop forgets all IDs. A caller that has already loaded the current block may still take one from it.
// That is safe, because its call began before the drop, and nobody else gets that ID.
func (c *cache) drop() {
	c.current.Store(nil)
	c.queued = nil
}

func (c *cache) dropBelow(least int64) {
	all := c.queued
	if current := c.current.Load(); current != nil {
		// A caller may have loaded the block already. If it takes its ID first, that ID is not among the rest.
		// If it comes second, it finds the block used up, and waits for the lock. So no ID is handed out twice.
		all = append([]span{current.take(current.count)}, all...)
	}
	c.drop()
	for _, ids := range all {
		c.put(ids.atLeast(least))
	}
}
