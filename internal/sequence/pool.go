// Package sequence is the engine behind package idgen.
//
// A Pool has a sequence for each name and layout, which knows the counters in Redis and how high they
// have been. A sequence has a supply for each policy, which caches IDs and queues callers.
// A Generator is a handle that finds its supply on first use.
//
// Locks are taken in the order Pool.mu, sequence.mu, Pool.spawning.
package sequence

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/link"
)

const (
	// sweepEvery is how long a supply must go unused before its IDs are dropped.
	sweepEvery = 30 * time.Second
	// remembered is how many idle sequences keep their high-water marks, so that
	// a quiet spell does not blind a client to a counter that went back.
	remembered = 1024
	// closePatience is how long Close waits for a goroutine. Only the user's observer or log can keep one that long.
	closePatience = 500 * time.Millisecond
)

// Config describes a Pool.
type Config struct {
	Link     *link.Link
	Prefix   string
	Log      *zap.Logger
	Observer event.Observer
}

// Pool holds one client's sequences.
type Pool struct {
	config Config
	life   context.Context
	end    context.CancelFunc

	mu        sync.RWMutex
	sequences map[identity]*sequence // nil until the sweeper runs

	spawning   sync.Mutex // orders spawn against Close
	goroutines sync.WaitGroup
}

type identity struct {
	name   string
	layout layout
}

// NewPool returns an empty Pool. It starts no goroutine until a sequence is used.
func NewPool(config Config) *Pool {
	if config.Log == nil {
		config.Log = zap.NewNop()
	}
	p := &Pool{config: config}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close drops every cached ID, fails waiting and later calls with ErrClosed,
// and waits for the Pool's goroutines, unless one is stuck in the observer. It may be repeated.
func (p *Pool) Close() {
	p.spawning.Lock()
	p.end()
	p.spawning.Unlock()

	p.mu.RLock()
	for _, s := range p.sequences {
		s.mu.Lock()
		s.dropCached()
		s.mu.Unlock()
	}
	p.mu.RUnlock()
	ended := make(chan struct{})
	go func() { p.goroutines.Wait(); close(ended) }()
	select {
	case <-ended:
	case <-time.After(closePatience):
	}
}

func (p *Pool) closed() bool { return p.life.Err() != nil }

// spawn runs work on a goroutine that Close waits for. It reports false after Close.
func (p *Pool) spawn(work func()) bool {
	p.spawning.Lock()
	defer p.spawning.Unlock()
	if p.closed() {
		return false
	}
	p.goroutines.Go(work)
	return true
}

// sequence finds or makes a sequence. The sweeper may evict it before the caller locks it.
func (p *Pool) sequence(id identity) *sequence {
	p.mu.RLock()
	s := p.sequences[id]
	p.mu.RUnlock()
	if s != nil {
		return s
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sequences == nil {
		p.sequences = map[identity]*sequence{}
		p.spawn(p.sweepUntilClosed)
	}
	if p.sequences[id] == nil {
		p.sequences[id] = newSequence(p, id)
	}
	return p.sequences[id]
}

func (p *Pool) sweepUntilClosed() {
	for p.sleep(sweepEvery) {
		p.sweep()
	}
}

// sleep reports false if the Pool closed first.
func (p *Pool) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.life.Done():
		return false
	}
}

// sweep retires idle supplies, and evicts all idle sequences but those most recently used.
func (p *Pool) sweep() {
	p.mu.RLock()
	all := slices.Collect(maps.Values(p.sequences))
	p.mu.RUnlock()
	idle := slices.DeleteFunc(all, func(s *sequence) bool { return !s.sweep() })
	if len(idle) <= remembered {
		return
	}
	slices.SortFunc(idle, func(a, b *sequence) int { return cmp.Compare(a.idleSweeps, b.idleSweeps) })

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range idle[remembered:] {
		if s.evict() {
			delete(p.sequences, s.identity)
		}
	}
	p.sequences = maps.Collect(maps.All(p.sequences)) // a map never shrinks by itself
}
