package sequence

import (
	"context"
	"sync/atomic"

	"github.com/leash/leash/internal/errs"
)

// Generator is a handle on a sequence. Package idgen documents its methods.
type Generator struct {
	supply   atomic.Pointer[supply] // nil until first use
	pool     *Pool
	identity identity
	policy   policy
	invalid  error
}

// Generator returns a handle. Its first call reports a bad name or option.
func (p *Pool) Generator(name string, options *Options) *Generator {
	g := &Generator{pool: p, identity: identity{name: name}}
	g.identity.layout, g.policy, g.invalid = options.forIDs()
	return g
}

// Next returns one ID.
func (g *Generator) Next(ctx context.Context) (int64, error) {
	if s := g.supply.Load(); s != nil && ctx.Err() == nil {
		if b := s.cache.current.Load(); b != nil {
			if index := b.taken.Add(1) - 1; index < b.count {
				if index == b.halfway() {
					s.prefetch()
				}
				return b.at(index), nil
			}
		}
	}
	return g.nextSlowly(ctx)
}

func (g *Generator) nextSlowly(ctx context.Context) (int64, error) {
	s, err := g.lockSupply(ctx)
	if err != nil {
		return 0, errs.Wrap("next", g.identity.name, err)
	}
	if ids := s.cache.take(1); ids.count == 1 { // a handle made per request comes this way
		s.fetchIfNeeded()
		s.sequence.mu.Unlock()
		return ids.first, nil
	}
	spans, err := s.draw(ctx, 1)
	if err != nil {
		return 0, errs.Wrap("next", g.identity.name, err)
	}
	return spans[0].first, nil
}

// NextN returns count IDs, or none.
func (g *Generator) NextN(ctx context.Context, count int) ([]int64, error) {
	if count < 0 || count > maxIDs {
		return nil, errs.Wrap("next", g.identity.name, errs.Invalid("NextN(%d) must be from 0 to %d", count, maxIDs))
	}
	s, err := g.lockSupply(ctx)
	if err != nil {
		return nil, errs.Wrap("next", g.identity.name, err)
	}
	spans, err := s.draw(ctx, int64(count))
	if err != nil {
		return nil, errs.Wrap("next", g.identity.name, err)
	}
	all := make([]int64, 0, count)
	for _, ids := range spans {
		for i := range ids.count {
			all = append(all, ids.at(i))
		}
	}
	return all, nil
}

// AdvanceTo raises the sequence to least.
func (g *Generator) AdvanceTo(ctx context.Context, least int64) error {
	s, err := g.lockSupply(ctx)
	if err != nil {
		return errs.Wrap("advance", g.identity.name, err)
	}
	s.advancing++ // keeps the sequence in the Pool
	s.sequence.mu.Unlock()

	least = max(least, g.policy.start)
	err = s.sequence.advanceTo(ctx, g.policy, least)

	s.sequence.mu.Lock()
	defer s.sequence.mu.Unlock()
	s.advancing--
	if err == nil {
		s.sequence.dropBelow(least)
	}
	return errs.Wrap("advance", g.identity.name, err)
}

// lockSupply returns the handle's supply, not retired, with its sequence locked.
func (g *Generator) lockSupply(ctx context.Context) (*supply, error) {
	if g.invalid != nil {
		return nil, g.invalid
	}
	if err := g.pool.admit(ctx, g.identity.name); err != nil {
		return nil, err
	}
	for s := g.supply.Load(); ; s = g.attach(s) {
		if s == nil {
			continue
		}
		s.sequence.mu.Lock()
		if !s.retired {
			s.used = true
			return s, nil
		}
		s.sequence.mu.Unlock()
	}
}

// attach finds the supply that succeeds old, which may be nil.
func (g *Generator) attach(old *supply) *supply {
	for {
		found := g.pool.sequence(g.identity)
		if old != nil && old.sequence != found {
			found.inherit(old.sequence)
		}
		if s := found.supply(g.policy); s != nil {
			g.supply.Store(s)
			return s
		}
	}
}

// admit says why a call on name cannot begin. The Pool is nil in a handle that the user made.
func (p *Pool) admit(ctx context.Context, name string) error {
	if p == nil {
		return errNoClient
	}
	if err := errs.CheckName(name); err != nil {
		return err
	}
	if p.closed() {
		return errs.ErrClosed
	}
	return ctx.Err()
}
