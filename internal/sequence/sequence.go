package sequence

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// mark is a position that Redis has confirmed, with the floor that the counter then had. The zero mark says nothing.
type mark struct {
	position position
	floor    floor
}

// counted returns the position if counting led there, and else 0. Only such a position may be years beyond the clock.
func (m mark) counted() position {
	if m.floor != noFloor {
		return 0
	}
	return m.position
}

// sequence is one client's knowledge of the counters behind a name.
type sequence struct {
	identity
	pool        *Pool
	definitions map[floor]string
	keys        []string  // by stripe
	rotation    *rotation // nil without stripes

	// vouched is set once a plain counter is known to hold the next ID, and not the last.
	vouched atomic.Bool

	idleSweeps int // the sweeper's own

	mu       sync.Mutex // guards the supplies' state too
	supplies map[policy]*supply
	// marks holds, by stripe, the highest one that Redis has confirmed. A call reads its mark
	// before it is sent, so a counter below the mark has gone back, however calls interleave.
	marks   []mark
	least   int64 // what AdvanceTo has promised
	evicted bool
}

func newSequence(pool *Pool, id identity) *sequence {
	s := &sequence{
		identity: id,
		pool:     pool,
		definitions: map[floor]string{
			noFloor:    id.layout.definition(pool.config.Prefix, id.name, noFloor),
			clockFloor: id.layout.definition(pool.config.Prefix, id.name, clockFloor),
		},
		keys:     id.layout.counterKeys(pool.config.Prefix, id.name),
		supplies: map[policy]*supply{},
		marks:    make([]mark, id.layout.stripes),
	}
	if len(s.keys) > 1 {
		s.rotation = newRotation(s)
	}
	return s
}

func (s *sequence) mark(stripe int) mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks[stripe]
}

func (s *sequence) highestMark() mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.MaxFunc(s.marks, func(a, b mark) int { return cmp.Compare(a.position, b.position) })
}

func (s *sequence) raiseMark(stripe int, m mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.position > s.marks[stripe].position {
		s.marks[stripe] = m
	}
}

// inherit takes over the marks of an evicted sequence that a handle has kept alive.
func (s *sequence) inherit(old *sequence) {
	for stripe := range s.keys {
		s.raiseMark(stripe, old.mark(stripe))
	}
}

// supply finds or makes a supply. It returns nil if the sequence was evicted.
func (s *sequence) supply(p policy) *supply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.evicted {
		return nil
	}
	found := s.supplies[p]
	if found == nil {
		found = &supply{sequence: s, policy: p, used: true}
		s.supplies[p] = found
	}
	return found
}

// dropBelow makes sure that no later call gets an ID below least. The caller holds mu.
func (s *sequence) dropBelow(least int64) {
	if least > s.least {
		s.least = least
		for _, supply := range s.supplies {
			supply.cache.dropBelow(least)
		}
	}
}

// dropCached forgets every ID that no caller has yet. The caller holds mu.
func (s *sequence) dropCached() {
	for _, supply := range s.supplies {
		supply.cache.drop()
	}
}

// sweep retires the supplies that went unused since the last sweep, and reports whether none is left.
func (s *sequence) sweep() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.supplies) > 0 {
		s.idleSweeps = 0
	}
	s.idleSweeps++
	for p, supply := range s.supplies {
		if supply.retireIfIdle() {
			delete(s.supplies, p)
		}
	}
	return len(s.supplies) == 0
}

// evict reports false if the sequence has come back into use.
func (s *sequence) evict() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evicted = len(s.supplies) == 0
	return s.evicted
}
