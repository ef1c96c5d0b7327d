package sequence

import "time"

const (
	// smallestBlock bounds what a process that draws one ID wastes.
	smallestBlock = 8
	// blockLife is how long an adaptive block should last.
	blockLife = time.Second
)

// pace sizes blocks by how fast they are used up.
type pace struct {
	size    int64
	fetched time.Time // when the last block was asked for
}

// next returns the size for a block asked for now. It at most doubles, so the IDs that a process
// wastes stay in proportion to those it used.
func (p pace) next(now time.Time) int64 {
	lasted := now.Sub(p.fetched)
	switch {
	case p.size == 0:
		return smallestBlock
	case lasted < blockLife/2:
		return min(2*p.size, maxIDs)
	case lasted > 2*blockLife:
		return max(p.size*int64(blockLife)/int64(lasted), smallestBlock)
	}
	return p.size
}
