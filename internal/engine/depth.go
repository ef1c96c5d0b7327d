package engine

import (
	"context"
	"errors"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// tally is a grant's depth, and what the store shows of it. One write shows all changes before it,
// so a crowd of nested calls takes two round trips and not one each.
type tally struct {
	depth   store.Depth
	version int // counts the changes

	shown        store.Depth // zero while a write is on its way, or if its outcome is unknown
	shownVersion int
	writing      chan struct{} // full while the depth is written, so that writes cannot cross
	showing      *time.Timer   // with LocalReentry, set while a write is due
}

func (t *tally) start() {
	t.shown, t.shownVersion, t.writing = t.depth, t.version, make(chan struct{}, 1)
}

func (t *tally) count(h *Hold, n int) {
	if t.version++; h.kind.Nesting == Shares {
		t.depth.Shared += n
	} else {
		t.depth.Exclusive += n
	}
}

// showsOneHold reports whether the store shows what it would for a new grant.
func (g *grant) showsOneHold() bool {
	n := g.nesting
	return n == nil || n.shown == store.Depth{Exclusive: 1} && n.depth == n.shown
}

// showAfter is how long LocalReentry lets changes of the depth gather.
const showAfter = 25 * time.Millisecond

// showSoon follows each change of the depth. With LocalReentry it has the change written in the background.
func (g *grant) showSoon() {
	n := g.nesting
	switch {
	case g.holds.len == 0:
		n.cancelShowing()
	case g.engine.config.LocalReentry && n.showing == nil:
		n.showing = time.AfterFunc(showAfter, func() {
			g.lane.mu.Lock()
			defer g.lane.unlock()
			version := n.version
			if n.showing = nil; g.nesting == n {
				g.showInBackground(version)
			}
		})
	}
}

func (t *tally) cancelShowing() {
	if t.showing != nil {
		t.showing.Stop()
	}
}

func (g *grant) showInBackground(version int) {
	g.engine.tasks.start(func() { g.showDepth(context.Background(), time.Now().Add(cleanUpFor), version) })
}

// showReentry has the store confirm a nested hold, and undoes the hold if it does not.
func (g *grant) showReentry(r *request, h *Hold) error {
	failure := g.showDepth(r.ctx, earlier(g.patience(g.deadline()), r.giveUp), h.nested.version)
	err := h.standing()
	if err == nil && failure != nil {
		err = g.explain(r, failure)
	}
	if err != nil {
		r.awaitTidy(g.engine.letGo([]*Hold{h}))
	}
	return err
}

// explain tells a nested call whose time ran out while the store was answering from one that met an outage.
func (g *grant) explain(r *request, failure *store.Failure) error {
	cause := g.engine.presentCause(g.key)
	switch {
	case r.ctx.Err() != nil:
		return keptError{r.ctx.Err(), cause}
	case r.overdue() && errors.Is(failure.Err, errs.ErrSilent) && errors.Is(cause, errs.ErrNotAcquired):
		return cause
	}
	return failure.Err
}

// showUnlock lowers the depth after an Unlock that was not the last.
func (g *grant) showUnlock(version int) error {
	failure := g.showDepth(context.Background(), g.patience(g.deadline()), version)
	if failure == nil {
		return nil
	}
	if failure.Retryable {
		g.showInBackground(version)
	}
	return failure.Err
}

// showDepth makes the store show that version of the depth, or a later one.
func (g *grant) showDepth(ctx context.Context, deadline time.Time, version int) *store.Failure {
	g.lane.mu.Lock()
	n := g.nesting
	g.lane.mu.Unlock()
	if n == nil {
		return nil // the turn has passed, which it does only when the store is up to date
	}
	if failure := n.awaitTurnToWrite(ctx, deadline); failure != nil {
		return failure
	}
	defer func() { <-n.writing }()

	g.lane.mu.Lock()
	depth, latest := n.depth, n.version
	needless := n.shownVersion >= version || n.shown == depth || g.nesting != n || !g.isHeld()
	if !needless {
		n.shown = store.Depth{}
	}
	g.lane.mu.Unlock()
	if needless {
		return nil
	}

	held, failure := g.engine.store.Recount(ctx, deadline, g.owner.Load(), depth)
	if failure != nil {
		return failure
	}
	g.lane.mu.Lock()
	defer g.lane.mu.Unlock()
	if held || !g.isHeld() {
		n.shown, n.shownVersion = depth, latest
		return nil
	}
	cause := lostBecause(watchdog.ErrGone)
	g.lose(cause)
	return &store.Failure{Err: cause}
}

func (t *tally) awaitTurnToWrite(ctx context.Context, deadline time.Time) *store.Failure {
	select {
	case t.writing <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return &store.Failure{Err: ctx.Err()}
	case <-time.After(time.Until(deadline)):
		return &store.Failure{Err: errs.ErrSilent, Retryable: true}
	}
}
