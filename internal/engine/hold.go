package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
)

// Hold is one acquisition. mutex.Hold is this type under its public name, and documents it.
type Hold struct {
	claim
	caller  context.Context
	kind    *Kind
	grant   *grant // nil for a multi-lock's hold
	through *Hold  // the hold that this one re-entered
	members []*Hold

	// Guarded by the Engine's mutex.
	group    *Hold     // the multi-lock's hold that this one is a member of
	since    time.Time // when the observer was told of it; zero if never
	unlocked bool

	mu     sync.Mutex
	ended  error           // context.Canceled after Unlock, or the loss; written under both mutexes
	ctx    context.Context // made on demand, like lost: most holds need neither
	cancel context.CancelCauseFunc
	lost   chan struct{}
}

func (r request) newHold(ctx context.Context, g *grant) *Hold {
	h := &Hold{caller: ctx, kind: r.kind, grant: g}
	h.claim = claim{engine: r.engine, key: r.key, name: r.name, hold: h, outer: r.outer}
	return h
}

// Context returns the context that carries the hold.
func (h *Hold) Context() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx == nil {
		h.ctx, h.cancel = context.WithCancelCause(context.WithValue(h.caller, claimsKey{}, &h.claim))
		if h.ended != nil {
			h.cancel(h.ended)
		}
	}
	return h.ctx
}

// Lost returns a channel that closes when the hold is lost.
func (h *Hold) Lost() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == nil {
		h.lost = make(chan struct{})
		if isLoss(h.ended) {
			close(h.lost)
		}
	}
	return h.lost
}

func isLoss(ended error) bool { return ended != nil && !errors.Is(ended, context.Canceled) }

func (h *Hold) loss() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if isLoss(h.ended) {
		return h.ended
	}
	return nil
}

// end tells the holder; the first cause stands. The caller holds the Engine's mutex.
func (h *Hold) end(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended != nil {
		return
	}
	h.ended = cause
	if h.cancel != nil {
		h.cancel(cause)
	}
	if h.lost != nil && isLoss(cause) {
		close(h.lost)
	}
}

// standing returns nil for a live hold, ErrNotHeld for a finished one, and else the loss.
// The caller holds the Engine's mutex.
func (h *Hold) standing() error {
	h.grant.checkLease()
	switch {
	case h.group != nil && isLoss(h.group.ended):
		return h.group.ended
	case isLoss(h.ended):
		return h.ended
	case h.ended != nil:
		return errs.ErrNotHeld
	}
	return nil
}

// announce marks the hold as known to the observer, who is then told of its end exactly once.
func (h *Hold) announce() {
	h.engine.mu.Lock()
	h.since = time.Now()
	lost := h.ended
	h.engine.mu.Unlock()
	if lost != nil {
		h.report(event.Lost, lost)
	}
}

func (h *Hold) report(op string, err error) {
	h.engine.config.Observer.Report(h.caller, op, h.kind.Name, h.name, h.since, err)
}

// Unlock ends the hold.
func (h *Hold) Unlock() error {
	if h.grant == nil {
		return h.unlockMembers()
	}
	e, g := h.engine, h.grant
	e.mu.Lock()
	if h.unlocked {
		e.mu.Unlock()
		return errs.Wrap("unlock", h.name, errs.ErrNotHeld)
	}
	h.unlocked = true
	g.checkLease()
	lost := h.ended
	// The context ends first: it must never be live beside the next owner's.
	h.end(context.Canceled)
	tellRedis := g.detach(h)
	announced := !h.since.IsZero()
	e.mu.Unlock()

	if lost != nil {
		return lost
	}
	var err error
	if tellRedis != nil {
		err = errs.Wrap("unlock", h.name, tellRedis(g))
	}
	if announced {
		h.report(event.Release, err)
	}
	return err
}
