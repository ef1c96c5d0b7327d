package sequence

import "time"

const (
	// smallestBlock bounds what a process that draws one ID wastes.
	smallestBlock = 8
	// blockLife is how long an adaptive block should last.
	blockLife = time.Second
)

// blockSizer sizes blocks by how fast they are used up.
type blockSizer struct {
	size    int64     // size is that of the last block, or 0 before the first.
	fetched time.Time // fetched is when the last block was asked for.
}

// next returns the size for a block asked for now. It at most doubles, so the IDs that a process
// wastes stay in proportion to those it used.
func (s blockSizer) next(now time.Time) int64 {
	lasted := now.Sub(s.fetched)
	switch {
	case s.size == 0:
		return smallestBlock
	case lasted < blockLife/2:
		return min(2*s.size, maxIDs)
	case lasted > 2*blockLife:
		return max(s.size*int64(blockLife)/int64(lasted), smallestBlock)
	}
	return s.size
}
