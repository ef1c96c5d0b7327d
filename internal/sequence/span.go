package sequence

import "math"

// position is the value of a counter: the least integer that is not yet reserved. It runs from 0 to end.
type position uint64

// end is the position of a counter that has given out the last int64.
const end position = 1 << 63

// positionOf converts a number that is known not to be negative.
func positionOf(n int64) position { return position(n) } //nolint:gosec // as documented

// progression is the integers that are congruent to residue modulo stride, with 0 ≤ residue < stride.
//
// Counters count integers, not IDs. Any n·stride integers in a row hold exactly n members of a progression,
// so Lua needs no arithmetic on int64, and clients with different offsets can share a counter.
type progression struct{ residue, stride int64 }

// width returns how many integers in a row hold count members, or as many as one INCRBY can add.
func (p progression) width(count int64) int64 {
	if count > math.MaxInt64/p.stride {
		return math.MaxInt64
	}
	return count * p.stride
}

// ceiling returns the greatest position from which count members remain, if there is one.
func (p progression) ceiling(count int64) (position, bool) {
	last := (math.MaxInt64 - p.residue) / p.stride
	if count-1 > last {
		return 0, false
	}
	return positionOf(p.residue + (last-(count-1))*p.stride), true
}

// between returns the members that are at least from and less than to.
func (p progression) between(from, to position) span {
	stride := positionOf(p.stride)
	first := from + (positionOf(p.residue)+stride-from%stride)%stride
	if first >= to {
		return span{}
	}
	return span{first: int64(first), stride: p.stride, count: int64((to-1-first)/stride) + 1} //nolint:gosec // below end
}

// span is count IDs, stride apart. The zero span is empty.
type span struct{ first, stride, count int64 }

func (s span) at(index int64) int64 { return s.first + index*s.stride }

// slice returns the IDs with an index from low up to high, as far as there are any.
func (s span) slice(low, high int64) span {
	high = min(high, s.count)
	if low >= high {
		return span{}
	}
	return span{first: s.at(low), stride: s.stride, count: high - low}
}

// atLeast drops the IDs below least.
func (s span) atLeast(least int64) span {
	if s.count == 0 || least <= s.first {
		return s
	}
	return s.slice((least-s.first-1)/s.stride+1, s.count)
}
