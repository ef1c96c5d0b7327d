package engine

import (
	"context"
)

// claim is a context's right to one key of one client. Claims form a list, innermost first, and never change.
type claim struct {
	engine *Engine
	key    string
	name   string
	hold   *Hold   // either this
	ticket *ticket // or this
	outer  *claim
}

type claimsKey struct{}

func claimsOf(ctx context.Context) *claim {
	c, _ := ctx.Value(claimsKey{}).(*claim)
	return c
}

func (c *claim) find(e *Engine, key string) *claim {
	for c != nil && (c.engine != e || c.key != key) {
		c = c.outer
	}
	return c
}

// holdNamed returns the innermost hold of that name in ctx, whatever its client, or nil.
func holdNamed(ctx context.Context, name string) *Hold {
	for c := claimsOf(ctx); c != nil; c = c.outer {
		if c.name == name && c.hold != nil {
			return c.hold
		}
	}
	return nil
}

// WithoutHolds returns a context that has no claims.
func WithoutHolds(ctx context.Context) context.Context {
	return context.WithValue(ctx, claimsKey{}, (*claim)(nil))
}

// Token returns the fencing token of a live, fenced hold in ctx.
func Token(ctx context.Context, name string) (int64, bool) {
	h := holdNamed(ctx, name)
	if h == nil {
		return 0, false
	}
	h.engine.mu.Lock()
	defer h.engine.mu.Unlock()
	if h.standing() != nil {
		return 0, false
	}
	return h.grant.token, h.grant.token != 0
}
