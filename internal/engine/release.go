package engine

import (
	"cmp"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

const (
	// A turn is how long after the store confirmed a grant it may pass from one local caller to the next.
	// It lasts so many round trips, as each change of client costs about one.
	turnTrips                 = 16
	shortestTurn, longestTurn = 2 * time.Millisecond, 50 * time.Millisecond
	// cleanUpFor bounds how long a release is repeated in the background. What it misses expires.
	cleanUpFor = 30 * time.Second
)

func nothingToTell() error { return nil }

// detach removes a hold that has ended, and tells the store.
func (g *grant) detach(h *Hold) error {
	g.lane.mu.Lock()
	standIn, tell := h.passStandIn(), g.remove(h)
	g.lane.unlock()
	if standIn == nil {
		return errs.Wrap("unlock", h.name, tell())
	}
	unlocked := make(chan error)
	go func() { unlocked <- standIn.Unlock() }() // side by side, so that an outage is waited out once
	return cmp.Or(errs.Wrap("unlock", h.name, tell()), <-unlocked)
}

// remove returns the I/O that must follow. The caller holds the lane's mutex.
func (g *grant) remove(h *Hold) func() error {
	if g.holds.len == 1 {
		g.passTurn()
	}
	g.mu.Lock()
	g.holds.remove(&h.inGrant)
	last, state := g.holds.len == 0, g.state
	if last && state == held {
		g.state = releasing
	}
	g.mu.Unlock()
	version := g.unnest(h)

	switch {
	case last && g.awaited:
		return func() error {
			defer g.engine.unlocks.add(-1)
			g.discard()
			return nil
		}
	case state == lost:
		// A renewal that got no answer may have kept the key. Now the work is done, so it can go.
		if last {
			g.engine.tasks.start(g.discard)
		}
		return nothingToTell
	case last:
		return g.release
	case g.nesting == nil, g.engine.config.LocalReentry:
		return nothingToTell
	}
	return func() error { return g.showUnlock(version) }
}

// passTurn gives the grant to the oldest local waiter with no round trip, if that is allowed.
func (g *grant) passTurn() {
	ln := g.lane.findLine(lineKey{kind: g.kind, order: byClient})
	if ln == nil || ln.state != resting || !g.kind.Turns || g.options.Fair || !g.terms.plain() ||
		g.owner.Load().Form != g.kind.Form || !g.showsOneHold() || g.turnIsOver() {
		return
	}
	if w := ln.head(); w != nil && w.terms == g.terms {
		if h := w.newHold(g); g.attach(h) {
			g.forgetNesting()
			ln.remove(w)
			w.serve(h)
		}
	}
	ln.endIfEmpty()
}

func (g *grant) turnIsOver() bool {
	age := time.Since(g.confirmed)
	return age > shortestTurn && age > min(turnTrips*g.engine.store.RTT(g.key), longestTurn)
}

// release frees the lock after the last Unlock.
func (g *grant) release() error {
	e, owner := g.engine, g.owner.Load()
	expiry := g.unwatch()
	released, failure := e.store.Release(g.patience(expiry), owner, g.busyByNow())
	if released.Yield == 0 || !e.tasks.start(func() { g.yield(released.Yield) }) {
		g.leaveLane()
	}
	switch {
	case failure != nil:
		if failure.Retryable {
			e.tasks.start(g.discard)
		}
		return failure.Err
	// Unless the lease has run out, a repeat that finds the owner gone has found its own work. One that stores a result would have found that.
	case released.Held, released.Repeated && time.Now().Before(expiry) && owner.Legacy == nil:
		if released.Data {
			return errs.ErrData
		}
		return nil
	case released.Data:
		return lostBecause(errs.ErrData)
	}
	return lostBecause(watchdog.ErrGone)
}

// yield keeps this client's next caller waiting a moment longer, for the sake of waiters outside the queue.
func (g *grant) yield(pause time.Duration) {
	time.Sleep(pause)
	g.leaveLane()
	g.engine.discard(g.owner.Load(), 0)
}

func (g *grant) busyByNow() time.Duration { return g.busy + time.Since(g.confirmed) }

func (g *grant) discard() { g.engine.discard(g.owner.Load(), g.busyByNow()) }

func (g *grant) leaveLane() {
	g.lane.mu.Lock()
	defer g.lane.unlock()
	g.lane.removeGrant(g)
}

// cleanUp runs work in the background, and returns a channel that closes after it, or nil if the Engine has stopped.
func (e *Engine) cleanUp(work func()) <-chan struct{} {
	done := make(chan struct{})
	if !e.tasks.start(func() { work(); close(done) }) {
		return nil
	}
	return done
}

// discard releases an owner when nobody waits for the outcome.
func (e *Engine) discard(owner *store.Owner, busy time.Duration) {
	deadline := time.Now().Add(cleanUpFor)
	if released, _ := e.store.Release(deadline, owner, busy); released.Yield > 0 {
		time.Sleep(released.Yield)
		_, _ = e.store.Release(deadline, owner, 0)
	}
}

// patience returns when Unlock gives up: there is no point in trying for long after the lease has ended.
func (g *grant) patience(expiry time.Time) time.Time {
	now := time.Now()
	return now.Add(min(g.engine.config.Outage, max(expiry.Sub(now), time.Second)))
}
