package sequence

import "sync/atomic"

// block is a span that callers take from without a lock. Whoever moves taken past an index owns that ID.
type block struct {
	span
	taken atomic.Int64 // may run past count
}

func (b *block) take(count int64) span {
	high := b.taken.Add(count)
	return b.slice(high-count, high)
}

// halfway is the index whose taker asks for the next block.
func (b *block) halfway() int64 { return b.count >> 1 }

// cache holds reserved IDs in the order of their reservation. Only current may be read without the sequence's lock.
type cache struct {
	current atomic.Pointer[block]
	spare   []span
}

func (c *cache) put(ids span) {
	if ids.count > 0 {
		c.spare = append(c.spare, ids)
	}
}

// take returns up to count IDs, and none only if the cache is empty.
func (c *cache) take(count int64) span {
	for {
		if current := c.current.Load(); current != nil {
			if ids := current.take(count); ids.count > 0 {
				return ids
			}
		}
		if len(c.spare) == 0 {
			return span{}
		}
		c.current.Store(&block{span: c.spare[0]})
		c.spare = c.spare[1:]
	}
}

// low returns the current block if it is the last one, and more than half used.
func (c *cache) low() *block {
	if current := c.current.Load(); current != nil && len(c.spare) == 0 && current.taken.Load() > current.halfway() {
		return current
	}
	return nil
}

func (c *cache) drop() {
	c.current.Store(nil)
	c.spare = nil
}

func (c *cache) dropBelow(least int64) {
	all := c.spare
	if current := c.current.Load(); current != nil {
		// Taking the rest shuts out a caller that has already loaded the block.
		all = append([]span{current.take(current.count)}, all...)
	}
	c.drop()
	for _, ids := range all {
		c.put(ids.atLeast(least))
	}
}
