package engine

import (
	"errors"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// Downgrade ends the hold, and returns one of the weaker kind, with no other holder in between.
func (h *Hold) Downgrade() (*Hold, error) {
	start := time.Now()
	known, err := h.beginDowngrade()
	if errors.Is(err, errs.ErrClosed) {
		_ = h.Unlock() // Stop waits for it
	}
	if err != nil {
		return nil, errs.Wrap("downgrade", h.name, err)
	}
	weaker, err := h.grant.downgrade(h)
	if err = errs.Wrap("downgrade", h.name, err); known {
		h.report(event.Release, err)
	}
	if weaker != nil && h.engine.config.Observer != nil {
		weaker.announce(start)
	}
	return weaker, err
}

// beginDowngrade ends the hold as Unlock would, unless it returns an error. It reports whether the observer knows of the hold.
func (h *Hold) beginDowngrade() (known bool, _ error) {
	g := h.grant
	if g == nil || h.kind.Weaker == nil {
		return false, errs.Invalid("only a write hold can be downgraded")
	}
	g.lane.mu.Lock()
	defer g.lane.unlock()
	switch err := h.standing(); {
	case err != nil:
		return false, err
	case h.nested != nil && h.nested.through != nil:
		return false, errs.Invalid("a nested hold cannot be downgraded")
	case g.holds.len > 1:
		return false, errs.Invalid("other holds are nested in it")
	}
	g.mu.Lock()
	known, ended := h.finish()
	if ended == nil {
		g.holds.remove(&h.inGrant)
		g.state = releasing
	}
	g.mu.Unlock()
	if ended != nil {
		return false, h.standing() // a loss or an Unlock came first
	}
	g.unnest(h)
	return known, nil
}

// downgrade trades the grant for one of the weaker kind. If it fails, it gives up both.
func (g *grant) downgrade(h *Hold) (*Hold, error) {
	e, kind, from := g.engine, g.kind.Weaker, g.owner.Load()
	to, expiry := from.Downgraded(kind.Form), g.unwatch()

	// The new lease is dated so that it ends with the old one. That one stands even if a failover loses this step.
	lease := watchdog.Terms{Length: min(g.terms.lease.Length, kind.LongestLease)}
	dated := earlier(time.Now(), expiry.Add(watchdog.Margin(lease.Length)-lease.Length))
	if g.limit != never {
		lease.Limit = e.epoch.Add(time.Duration(g.limit)).Sub(dated)
	}
	held, failure := e.store.Downgrade(g.patience(expiry), from, to, max(lease.Length-time.Since(dated), time.Millisecond))

	g.lane.mu.Lock()
	var weaker *Hold
	var err error
	switch {
	case failure != nil:
		err = failure.Err
	case !held:
		err = lostBecause(watchdog.ErrGone)
	case e.phase.Load() == closed:
		err = errs.ErrClosed
	default:
		w := &waiter{request: request{Target: g.Target, ctx: h.caller, kind: kind, outer: h.outer, cancelled: h.cancelled}, terms: terms{lease: lease}}
		if weaker = g.lane.accept(to, w, store.Answer{Sent: dated}, lease); weaker == nil {
			err = lostBecause(watchdog.ErrExpired)
		}
	}
	var undone <-chan struct{}
	if err != nil {
		undone = e.cleanUp(func() {
			e.discard(from, 0) // first, so that a step that is still on its way finds nothing to trade
			e.discard(to, 0)
		})
	}
	g.lane.removeGrant(g)
	g.lane.unlock()
	await(undone, briefly)
	return weaker, err
}
