package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/watchdog"
)

// turn is how long after Redis confirmed a grant it may pass from one local caller to the next.
const turn = 2 * time.Millisecond

// grant is one owner's lease in Redis, and the holds that share it.
type grant struct {
	identity
	lane      *lane
	token     int64 // 0 if unfenced
	confirmed time.Time
	lease     *watchdog.Lease[*grant]

	// Guarded by the Engine's mutex.
	holds    []*Hold // not yet unlocked, oldest first
	nesters  []*nester
	shown    depth         // what Redis shows; zero if unknown
	counting chan struct{} // held while the depth is written, so that writes cannot cross
	over     bool          // lost, or being released
	exported bool
	warned   bool
}

// checkLease notices an expiry before the watchdog does, as after a pause. The caller holds the Engine's mutex.
func (g *grant) checkLease() {
	if !g.over && time.Until(g.lease.Deadline()) <= 0 {
		g.lose(lostBecause(watchdog.ErrExpired))
	}
}

func lostBecause(reason error) error { return fmt.Errorf("%w: %w", errs.ErrLost, reason) }

// expire reports a loss from outside the Engine's mutex.
func (g *grant) expire(reason error) {
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	g.lose(lostBecause(reason))
}

// lose tells the holders, and then stops blocking this process. It leaves Redis alone,
// as their work may still be running. The caller holds the Engine's mutex.
func (g *grant) lose(cause error) {
	if g.over {
		return
	}
	g.over = true
	g.lease.Stop()
	cause = errs.Wrap(g.kind.Name, g.name, cause)
	var announced []*Hold
	for _, h := range g.holds {
		if h.group != nil {
			h.group.loseGroup(cause)
		}
		h.end(cause)
		if !h.since.IsZero() {
			announced = append(announced, h)
		}
	}
	g.admitNesters()
	expected := errors.Is(cause, errs.ErrClosed) || g.options.FixedLease > 0 && errors.Is(cause, watchdog.ErrLimit)
	if !expected || len(announced) > 0 {
		// A slow log or observer must not delay the next holder's warning.
		g.engine.spawn(func() {
			if !expected {
				g.engine.config.Log.Warn("leash lost a lock", zap.Error(cause))
			}
			for _, h := range announced {
				h.report(event.Lost, cause)
			}
		})
	}
	g.lane.removeGrant(g)
}

// detach removes an unlocked hold, and returns what Redis must be told, if anything.
// The caller holds the Engine's mutex.
func (g *grant) detach(h *Hold) func(*grant) error {
	g.holds = remove(g.holds, h)
	last := len(g.holds) == 0
	if g.over {
		// A renewal that got no answer may have kept the key. Now the work is done, so it can go.
		if last && errors.Is(h.ended, errs.ErrLost) {
			g.engine.spawn(g.discard)
		}
		return nil
	}
	g.admitNesters()
	switch {
	case !last:
		return (*grant).showUnlock
	case g.passTurn():
		return nil
	}
	g.over = true
	g.lease.Stop()
	return (*grant).release
}

// passTurn hands the grant to the next local caller with no round trip, if that is allowed.
func (g *grant) passTurn() bool {
	next := g.lane.leader(g.kind, 0)
	if next == nil || next.asked || next.verdict != nil || g.engine.phase != open ||
		g.kind.Sharing != Exclusive || g.exported || g.shown != (depth{exclusive: 1}) ||
		!g.options.plain() || !next.options.plain() || time.Since(g.confirmed) > turn {
		return false
	}
	next.hold = next.newHold(next.ctx, g)
	g.holds = append(g.holds, next.hold)
	g.lane.removeWaiter(next)
	next.signal.Raise()
	return true
}

func remove[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
