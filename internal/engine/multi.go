package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
)

// mostMembers is the limit for one multi-lock.
const mostMembers = 100_000

// Group is the names of a multi-lock, sorted and without repeats. It never changes.
type Group struct {
	engine  *Engine
	name    string
	members []Target
}

// NewGroup does no I/O.
func NewGroup[Option ~func(*Options)](e *Engine, names []string, options []Option) *Group {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	g := &Group{engine: e, name: strings.Join(names, ", "), members: make([]Target, len(names))}
	for i, name := range names {
		InitTarget(&g.members[i], e, name, options)
	}
	return g
}

// Lock waits for all members.
func (g *Group) Lock(ctx context.Context, kind *Kind) (*Hold, error) { return g.lock(ctx, kind, false) }

// TryLock does not wait for a holder.
func (g *Group) TryLock(ctx context.Context, kind *Kind) (*Hold, error) {
	return g.lock(ctx, kind, true)
}

func (g *Group) lock(ctx context.Context, kind *Kind, noWait bool) (h *Hold, err error) {
	start := time.Now()
	if err = g.check(claimsOf(ctx), kind); err == nil {
		first := &g.members[0]
		h, err = (&gathering{Group: g, call: first.request(ctx, kind, noWait || first.options.neverWaits())}).run()
	}
	if err != nil {
		return nil, g.engine.fail(ctx, "multi-lock", kind, g.name, start, err)
	}
	if g.engine.config.Observer != nil {
		h.announceMembers(start)
	}
	return h, nil
}

func (g *Group) check(outer *claim, kind *Kind) error {
	switch {
	case len(g.members) == 0:
		return errs.Invalid("there are no names")
	case len(g.members) > mostMembers:
		return errs.Invalid("there are %d names, and the limit is %d", len(g.members), mostMembers)
	case g.members[0].options.Fair:
		return errs.Invalid("Fair does not fit a multi-lock")
	}
	for i := range g.members {
		member := &g.members[i]
		if err := member.Check(kind); err != nil {
			return err
		}
		if c := outer.find(g.engine, member.key); c != nil && c.hold != nil {
			if standing := c.hold.standing(); standing != nil && !errors.Is(standing, errs.ErrNotHeld) {
				return standing // before an earlier member reports the ended context, or is waited for
			}
		}
	}
	return nil
}

// bind makes one hold of the members, or returns the loss of one.
func (g *Group) bind(r request, members []*Hold) (*Hold, error) {
	h := &Hold{name: g.name, caller: r.ctx, members: members}
	h.claim = claim{engine: g.engine, hold: h}
	h.within(r.outer)
	h.checkOwnLeases(g.engine.elapsed())
	for _, member := range members {
		member.mu.Lock()
		member.group = h
		lost := member.ended
		member.mu.Unlock()
		if lost != nil {
			return nil, lost
		}
	}
	return h, nil
}

// member returns nil if the multi-lock has no such name.
func (h *Hold) member(name string) *Hold {
	i, found := slices.BinarySearchFunc(h.members, name, func(m *Hold, name string) int { return strings.Compare(m.name, name) })
	if !found {
		return nil
	}
	return h.members[i]
}

// announceMembers marks them all first, so that a drain finds every one if the observer sticks.
func (h *Hold) announceMembers(start time.Time) {
	for _, member := range h.members {
		_ = member.publish(announcing) // announce reports a loss
	}
	for _, member := range h.members {
		member.announce(start)
	}
}

var errSibling = errors.New("another member was lost")

// loseMembers stops renewing the other members. It does not release them, as the work may still be running:
// they go with Unlock, or at least a margin from now. A member that was re-entered stays with its outer hold.
func (h *Hold) loseMembers(cause error) {
	if errors.Is(cause, errs.ErrClosed) {
		return
	}
	cause = lostBecause(errSibling)
	for _, member := range h.members {
		g := member.grant
		g.lane.mu.Lock()
		switch {
		case member.inGrant.element == nil: // it is unlocked, and the grant may have passed to another
		case member.nested == nil || member.nested.through == nil:
			g.lose(cause)
		default:
			member.lose(cause)
			member.nested.orphaned = true
			g.nesting.orphans++
			g.admitNested()
			g.loseIfOrphaned()
		}
		g.lane.unlock()
	}
}

// loseIfOrphaned stops renewing a grant that only members of lost multi-locks keep. The caller holds the lane's mutex.
func (g *grant) loseIfOrphaned() {
	if g.holds.len > 0 && g.nesting.orphans == g.holds.len {
		g.lose(lostBecause(errSibling))
	}
}

// letGo unlocks holds that no caller has seen. What fails expires.
func (e *Engine) letGo(holds []*Hold) <-chan struct{} {
	if len(holds) == 0 {
		return nil
	}
	return e.cleanUp(func() { _ = unlockAll(holds) })
}

// unlockAll unlocks side by side, so that it takes few round trips, and an outage is waited out once.
func unlockAll(holds []*Hold) error {
	failures := make([]error, len(holds))
	var unlocking sync.WaitGroup
	for i, h := range holds {
		unlocking.Go(func() { failures[i] = h.Unlock() })
	}
	unlocking.Wait()
	return errors.Join(failures...)
}
