// Package sequence is the engine behind package idgen.
//
// A Pool has a sequence for each name and layout, which knows the counters in Redis and how high they
// have been. A sequence has an allocator for each policy, which caches IDs and queues callers.
// A Generator is a handle that finds its allocator on first use. An operation makes the calls to Redis
// for one reservation or one AdvanceTo, and a balancer chooses the stripe for a reservation.
//
// Pool.mu is locked before sequence.mu. Neither is held with balancer.mu, or during a call to Redis.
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
	"github.com/leash/leash/internal/task"
)

const (
	// sweepEvery is how long an allocator must go unused before its IDs are dropped.
	sweepEvery = 30 * time.Second
	// maxIdle is how many idle sequences keep their watermarks, so that
	// a quiet spell does not blind a client to a counter that went back.
	maxIdle = 1024
	// closeTimeout is how long Close waits for a goroutine. Only the user's observer or log can keep one that long.
	closeTimeout = 500 * time.Millisecond
)

// Config describes a Pool. Only Observer may be nil.
type Config struct {
	Link     *link.Link
	Prefix   string
	Log      *zap.Logger
	Observer event.Observer
}

// Pool holds one client's sequences.
type Pool struct {
	config Config
	ctx    context.Context // ctx ends at Close. Reservations run under it, and not under a caller's context.
	cancel context.CancelFunc
	tasks  task.Group // tasks refuses work only after ctx has ended.

	mu sync.RWMutex
	// sequences is nil until the sweeper has been started. None of its values is evicted.
	sequences map[identity]*sequence
}

type identity struct {
	name   string
	layout layout
}

// NewPool returns an empty Pool. It starts no goroutine until a sequence is used.
func NewPool(config Config) *Pool {
	p := &Pool{config: config}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Close drops every cached ID, fails waiting and later calls with ErrClosed,
// and waits for the Pool's goroutines, unless one is stuck in the observer. It may be repeated.
func (p *Pool) Close() {
	p.cancel()
	p.tasks.Close()

	// A fetch may be ending now. If it locks its sequence first, its IDs are dropped here.
	// If it comes second, it sees that ctx has ended, and caches nothing.
	p.mu.RLock()
	for _, s := range p.sequences {
		s.mu.Lock()
		s.dropCached()
		s.mu.Unlock()
	}
	p.mu.RUnlock()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	p.tasks.Wait(ctx)
}

func (p *Pool) closed() bool { return p.ctx.Err() != nil }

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
		p.tasks.Go(p.sweepUntilClosed)
	}
	if p.sequences[id] == nil {
		p.sequences[id] = newSequence(p, id)
	}
	return p.sequences[id]
}

func (p *Pool) sweepUntilClosed() {
	for task.Sleep(p.ctx, sweepEvery) {
		p.sweep()
	}
}

// sweep retires idle allocators, and evicts all idle sequences but those most recently used.
func (p *Pool) sweep() {
	p.mu.RLock()
	all := slices.Collect(maps.Values(p.sequences))
	p.mu.RUnlock()
	idle := slices.DeleteFunc(all, func(s *sequence) bool { return !s.sweep() })
	if len(idle) <= maxIdle {
		return
	}
	slices.SortFunc(idle, func(a, b *sequence) int { return cmp.Compare(a.idleSweeps, b.idleSweeps) })

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range idle[maxIdle:] {
		// A caller may have found s since it was swept. If that caller locks s first, s has an allocator again, and stays.
		// If it comes second, it sees that s is evicted, and asks the Pool for a new sequence.
		s.mu.Lock()
		if len(s.allocators) == 0 {
			s.evicted = true
			delete(p.sequences, s.identity)
		}
		s.mu.Unlock()
	}
	p.sequences = maps.Collect(maps.All(p.sequences)) // a map never shrinks by itself
}
