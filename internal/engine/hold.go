package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
)

// publicity is what the observer knows of a hold.
type publicity uint8

const (
	unannounced publicity = iota
	announcing            // it is being told of the acquisition
	announced             // it must be told of the end, once
)

// Hold is one acquisition. mutex.Hold is this type under its public name, and documents it.
type Hold struct {
	claim
	name      string
	caller    context.Context
	cancelled <-chan struct{} // the caller's Done
	kind      *Kind
	grant     *grant // nil for a multi-lock's hold
	nested    *nested
	// standIn is its own, or that of an outer hold that was unlocked, or nil. It is written under the lane's mutex.
	standIn atomic.Pointer[Hold]
	members []*Hold      // of a multi-lock, by name
	trusted atomic.Int64 // its leases, and those of the holds around it, last at least until then

	suspectAt int64       // when to take it for forgotten; guarded by the grant's mutex
	unlocked  atomic.Bool // Unlock was called
	inGrant   link[Hold]  // unset by Unlock

	mu        sync.Mutex
	ended     error        // context.Canceled after Unlock, or the loss
	group     *Hold        // the multi-lock's hold that this one is a member of
	ctx       *holdContext // made on demand, like lost: most holds need neither
	lost      chan struct{}
	publicity publicity
	since     time.Time // of that publicity
}

func (r *request) newHold(g *grant) *Hold {
	h := &Hold{name: r.name, caller: r.ctx, cancelled: r.cancelled, kind: r.kind, grant: g}
	h.claim = claim{engine: r.engine, key: r.key, hold: h}
	h.within(r.outer)
	return h
}

// holdContext carries a hold's claim, and reads the clock before it says that it is live.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
}

func (c *holdContext) Err() error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	c.hold.checkLeases(c.hold.engine.elapsed())
	return c.Context.Err()
}

func (c *holdContext) Value(key any) any {
	if key == (claimsKey{}) {
		return &c.hold.claim
	}
	return c.Context.Value(key)
}

// checkLeases ends what has expired among the leases on which the hold's context depends.
func (h *Hold) checkLeases(now int64) int64 {
	trusted := h.trusted.Load()
	if now < trusted {
		return trusted
	}
	trusted = h.checkOwnLeases(now)
	for c := h.outer; c != nil; c = c.outer {
		// One that is over has ended this context already, or never will. Another client has another clock.
		if outer := c.hold; outer != nil && outer.cause() == nil {
			theirs := outer.engine.elapsed()
			trusted = min(trusted, now+outer.checkLeases(theirs)-theirs)
			break
		}
	}
	h.trusted.Store(trusted)
	return trusted
}

func (h *Hold) checkOwnLeases(now int64) int64 {
	trusted := int64(never)
	if h.grant != nil {
		trusted = h.grant.checkLease(now)
	}
	if standIn := h.standIn.Load(); standIn != nil {
		trusted = min(trusted, standIn.grant.checkLease(now))
	}
	for _, member := range h.members {
		trusted = min(trusted, member.checkOwnLeases(now))
	}
	return trusted
}

// Context returns the context that carries the hold.
func (h *Hold) Context() context.Context {
	h.mu.Lock()
	c := h.ctx
	h.mu.Unlock()
	if c != nil {
		return c
	}
	c = &holdContext{hold: h}
	c.Context, c.cancel = context.WithCancelCause(h.caller) //nolint:gosec // the hold's end calls it
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx == nil {
		h.ctx = c
	}
	if h.ctx != c || h.ended != nil {
		c.cancel(h.ended)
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

func (h *Hold) cause() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ended
}

func (h *Hold) loss() error {
	if cause := h.cause(); isLoss(cause) {
		return cause
	}
	return nil
}

// standing returns nil for a live hold, ErrNotHeld for a finished one, and else the loss.
func (h *Hold) standing() error {
	h.checkOwnLeases(h.engine.elapsed())
	h.mu.Lock()
	cause, group := h.ended, h.group
	h.mu.Unlock()
	if group != nil && group.loss() != nil {
		return group.loss()
	}
	if cause != nil && !isLoss(cause) {
		return errs.ErrNotHeld
	}
	return cause
}

// end tells the holder, and reports whether it was the first to. The caller holds h.mu.
func (h *Hold) end(cause error) bool {
	if h.ended != nil {
		return false
	}
	if h.ended = cause; h.ctx != nil {
		h.ctx.cancel(cause)
	}
	if h.lost != nil && isLoss(cause) {
		close(h.lost)
	}
	return true
}

// lose ends the hold, and with it the multi-lock of which it is a member.
func (h *Hold) lose(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.group != nil {
		h.group.lose(cause)
	}
	switch {
	case !h.end(cause):
	case h.members != nil:
		h.engine.tasks.start(func() { h.loseMembers(cause) })
	case h.publicity == announced:
		h.engine.reports.start(func() { h.report(event.Lost, cause) })
	}
}

// announce tells the observer of the hold. Its end is reported after that, and exactly once.
func (h *Hold) announce(start time.Time) {
	_ = h.publish(announcing) // a loss is reported below
	h.engine.config.Observer.Report(h.caller, event.Acquire, h.kind.Name, h.name, start, nil)
	if lost := h.publish(announced); lost != nil {
		h.report(event.Lost, lost)
	}
}

func (h *Hold) publish(p publicity) (ended error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.publicity, h.since = p, time.Now()
	return h.ended
}

func (h *Hold) stuckInObserver() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.publicity == announcing && time.Since(h.since) >= stuckAfter
}

func (h *Hold) report(op string, err error) {
	h.engine.config.Observer.Report(h.caller, op, h.kind.Name, h.name, h.since, err)
}

// finish ends the context, which must never be live beside the next owner's, unless it returns what has ended it already.
// It also reports whether the observer knows of the hold.
func (h *Hold) finish() (known bool, ended error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended = h.ended
	h.end(context.Canceled)
	return h.publicity == announced, ended
}

// Unlock ends the hold.
func (h *Hold) Unlock() error {
	h.checkOwnLeases(h.engine.elapsed())
	if h.unlocked.Swap(true) {
		return errs.Wrap("unlock", h.name, errs.ErrNotHeld)
	}
	known, lost := h.finish()

	var err error
	switch {
	case lost != nil && !isLoss(lost): // it was downgraded
		return errs.Wrap("unlock", h.name, errs.ErrNotHeld)
	case h.members != nil:
		err = unlockAll(h.members)
	default:
		err = h.grant.detach(h)
	}
	if lost != nil {
		return lost
	}
	if known {
		h.report(event.Release, err)
	}
	return err
}
