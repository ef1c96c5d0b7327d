package engine

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// never is a time on the Engine's clock.
const never = math.MaxInt64

type grantState uint8

const (
	held      grantState = iota // its lease is renewed
	releasing                   // its last hold was unlocked
	lost                        // its holds were told
)

// grant is one owner's lease, and the holds that share it.
type grant struct {
	*Target   // of its first holder
	kind      *Kind
	lane      *lane
	owner     atomic.Pointer[store.Owner] // replaced by Export
	terms     terms
	token     int64  // 0 if unfenced
	depth     int    // 0, or how far an importer or a stand-in is from the first holder
	standsFor *grant // for a stand-in, the grant of its nested hold
	confirmed time.Time
	busy      time.Duration                          // for how long the lock had gone from holder to holder by then, without being free
	lease     atomic.Pointer[watchdog.Lease[*grant]] // replaced once, after a hand-off
	trusted   atomic.Int64                           // the lease lasts at least until then, on the Engine's clock
	limit     int64                                  // and at most

	// Guarded by the lane's mutex.
	inLane        link[grant]
	nesting       *nesting // nil until a call re-enters
	importerDepth int      // of the importers of its deepest export; 0 until there is one
	warned        bool
	awaited       bool // Stop has ended it, and waits for its last Unlock

	// Callers take mu only while they have the lane's mutex, so a loss waits for one of them at most.
	mu    sync.Mutex
	state grantState
	holds chain[Hold] // not yet unlocked, oldest first; written under both mutexes
}

// accept turns the store's yes into a grant and the waiter's hold. It returns nil if the lease has run out already.
func (l *lane) accept(owner *store.Owner, w *waiter, answer store.Answer, lease watchdog.Terms) *Hold {
	g := &grant{Target: w.Target, kind: w.kind, lane: l, terms: w.terms, token: answer.Token, confirmed: time.Now()}
	if g.owner.Store(owner); w.ticket != nil {
		g.token, g.depth, g.standsFor = w.ticket.token, w.ticket.depth+1, w.standsFor
	}
	h := w.newHold(g)
	g.holds.pushBack(&h.inGrant, h)

	if g.limit = never; w.terms.lease.Limit > 0 {
		g.limit = int64(answer.Sent.Add(w.terms.lease.Limit).Sub(l.engine.epoch))
	}
	if !g.watch(answer.Sent, lease) {
		return nil
	}
	if g.kind.Sole {
		l.loseOlderThan(answer.Sent)
	}
	l.addGrant(g)
	return h
}

// watch puts the grant under a new lease. It reports false if that has run out, or the grant's earlier one has.
func (g *grant) watch(sent time.Time, terms watchdog.Terms) bool {
	e := g.engine
	e.turnstile.Lock()
	defer e.turnstile.Unlock()
	g.mu.Lock() // the watchdog may report a loss before Watch has returned
	defer g.mu.Unlock()
	old := g.lease.Load()
	if old != nil && (g.state != held || time.Until(old.Deadline()) <= 0) {
		return false
	}
	lease := e.watchdog.Watch(g, sent, terms)
	if lease == nil {
		return false
	}
	g.lease.Store(lease)
	if g.trusted.Store(int64(lease.Deadline().Sub(e.epoch))); old != nil {
		old.Stop()
	}
	return true
}

// unwatch stops renewal, and returns until when the lease can be trusted.
func (g *grant) unwatch() time.Time {
	g.engine.turnstile.Lock()
	defer g.engine.turnstile.Unlock()
	lease := g.lease.Load()
	lease.Stop()
	return lease.Deadline()
}

func (g *grant) deadline() time.Time {
	g.engine.turnstile.Lock()
	defer g.engine.turnstile.Unlock()
	return g.lease.Load().Deadline()
}

// checkLease notices an expiry before the watchdog does, as after a pause. It returns until when there is no need to look again.
func (g *grant) checkLease(now int64) int64 {
	trusted := g.trusted.Load()
	if now >= trusted {
		switch trusted = int64(g.lease.Load().Deadline().Sub(g.engine.epoch)); {
		case now < trusted:
			g.trusted.Store(trusted)
		case trusted == g.limit:
			g.expire(watchdog.ErrLimit)
		default:
			g.expire(watchdog.ErrExpired)
		}
	}
	return trusted
}

func lostBecause(reason error) error { return fmt.Errorf("%w: %w", errs.ErrLost, reason) }

func (g *grant) expire(reason error) {
	if g.terms.lease.Limit == 0 && errors.Is(reason, watchdog.ErrLimit) {
		reason = watchdog.ErrExpired // it was the short lease of a hand-off
	}
	g.lose(lostBecause(reason))
}

// lose tells the holders, and then stops blocking this process. It leaves the store alone, as their work may still be running.
// It needs no lane's mutex, and may be called with one.
func (g *grant) lose(reason error) {
	g.mu.Lock()
	if g.state != held {
		g.mu.Unlock()
		return
	}
	g.state = lost
	cause := errs.Wrap(g.kind.Name, g.name, reason)
	for h := range g.holds.all() {
		h.lose(cause)
	}
	g.mu.Unlock()

	g.engine.tasks.start(func() {
		g.unwatch()
		g.lane.mu.Lock()
		defer g.lane.unlock()
		g.admitNested()
		g.loseStandIns()
		g.lane.removeGrant(g)
	})
	if g.standsFor != nil {
		g.standsFor.lose(reason) // an importer may now get in beside the nested hold
		return
	}
	expected := errors.Is(cause, errs.ErrClosed) || errors.Is(cause, errSibling) || g.options.FixedLease > 0 && errors.Is(cause, watchdog.ErrLimit)
	if !expected {
		g.engine.warn("leash lost a lock", zap.Error(cause))
	}
}

// attach adds a hold, unless the grant is over. The caller holds the lane's mutex.
func (g *grant) attach(h *Hold) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == held {
		g.holds.pushBack(&h.inGrant, h)
	}
	return g.state == held
}

func (g *grant) isHeld() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state == held
}

// stuckInObserver reports whether one of its holds has long been kept from its caller. The caller holds the lane's mutex.
func (g *grant) stuckInObserver() bool {
	for h := range g.holds.all() {
		if h.stuckInObserver() {
			return true
		}
	}
	return false
}
