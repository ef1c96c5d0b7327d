package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
)

// firstPatience is how long a multi-lock first holds some members while it waits for another.
const firstPatience = 500 * time.Millisecond

// Group is the names of a multi-lock, sorted and without repeats. It never changes.
type Group struct {
	engine  *Engine
	name    string
	members []*Target
}

// NewGroup does no I/O.
func NewGroup[Option ~func(*Options)](e *Engine, names []string, options []Option) *Group {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	g := &Group{engine: e, name: strings.Join(names, ", ")}
	for _, name := range names {
		g.members = append(g.members, NewTarget(e, name, options))
	}
	return g
}

// Lock waits for all members.
func (g *Group) Lock(ctx context.Context, kind *Kind) (*Hold, error) { return g.lock(ctx, kind, false) }

// TryLock does not wait for a holder.
func (g *Group) TryLock(ctx context.Context, kind *Kind) (*Hold, error) {
	return g.lock(ctx, kind, true)
}

func (g *Group) lock(ctx context.Context, kind *Kind, noWait bool) (*Hold, error) {
	start := time.Now()
	h, err := g.gather(ctx, request{kind: kind, outer: claimsOf(ctx), start: start, noWait: noWait})
	err = errs.Wrap("multi-lock", g.name, err)
	if observer := g.engine.config.Observer; observer != nil && err != nil {
		observer.Report(ctx, event.Acquire, kind.Name, g.name, start, err)
	} else if observer != nil {
		for _, member := range h.members {
			observer.Report(ctx, event.Acquire, kind.Name, member.name, start, nil)
			member.announce()
		}
	}
	return h, err
}

// gather takes the members in sorted order, so multi-locks never deadlock each other. A caller that
// holds a member already can still break that order. So gather waits only so long for a later member,
// then lets go of all, waits for that one alone, and starts again with more patience.
func (g *Group) gather(ctx context.Context, r request) (*Hold, error) {
	if err := g.check(r); err != nil {
		return nil, err
	}
	options := &g.members[0].options
	r.giveUp, r.noWait = options.giveUp(r.start), r.noWait || options.neverWaits()
	for patience := firstPatience; ; patience = min(2*patience, LongestLease) {
		held, obstacle, err := g.takeInOrder(ctx, r, patience/2+rand.N(patience)) //nolint:gosec // jitter
		if err == nil {
			var h *Hold
			if h, err = g.bind(ctx, held); err == nil {
				return h, nil
			}
		}
		awaitBriefly(g.letGo(held))
		switch {
		case obstacle != nil:
			r.Target = obstacle
			h, err := r.obtain(ctx)
			if err != nil {
				return nil, err
			}
			awaitBriefly(g.letGo([]*Hold{h}))
		case r.noWait || !errors.Is(err, errMemberLost):
			return nil, err
		}
	}
}

func (g *Group) check(r request) error {
	if len(g.members) == 0 {
		return errs.Invalid("there are no names")
	}
	for _, member := range g.members {
		if err := member.options.check(r.kind); err != nil {
			return err
		}
		if member.options.Fair {
			return errs.Invalid("Fair fits GetLock only")
		}
		if c := r.outer.find(g.engine, member.key); c != nil && c.hold != nil {
			g.engine.mu.Lock()
			standing := c.hold.standing()
			g.engine.mu.Unlock()
			if standing != nil && !errors.Is(standing, errs.ErrNotHeld) {
				return standing // before an earlier member reports the ended context, or is waited for
			}
		}
	}
	return nil
}

// takeInOrder returns an obstacle if it ran out of patience with that member.
func (g *Group) takeInOrder(ctx context.Context, r request, patience time.Duration) (held []*Hold, obstacle *Target, err error) {
	giveUp := r.giveUp
	for i, member := range g.members {
		r.Target, r.start = member, time.Now()
		impatient := i > 0 && !r.noWait && (giveUp.IsZero() || giveUp.Sub(r.start) > patience)
		if r.giveUp = giveUp; impatient {
			r.giveUp = r.start.Add(patience)
		}
		h, err := r.obtain(ctx)
		if err != nil {
			if impatient && time.Until(r.giveUp) <= 0 && (errors.Is(err, errs.ErrNotAcquired) || errors.Is(err, errs.ErrUnavailable)) {
				obstacle = member
			}
			return held, obstacle, err
		}
		held, r.outer = append(held, h), &h.claim
	}
	return held, nil, nil
}

var errMemberLost = lostBecause(errors.New("a member was lost before the rest were taken"))

// bind makes one hold of the members.
func (g *Group) bind(ctx context.Context, members []*Hold) (*Hold, error) {
	h := &Hold{caller: ctx, members: members}
	h.claim = claim{engine: g.engine, name: g.name, outer: &members[len(members)-1].claim}
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	for _, member := range members {
		if member.standing() != nil {
			return nil, errMemberLost
		}
	}
	for _, member := range members {
		member.group = h
	}
	return h, nil
}

func (g *Group) letGo(members []*Hold) <-chan struct{} {
	if len(members) == 0 {
		return nil
	}
	g.engine.mu.Lock()
	defer g.engine.mu.Unlock()
	return g.engine.spawn(func() { _ = unlockAll(members) }) // what fails expires
}

// loseGroup ends a multi-lock's hold, which then blocks no other member. The caller holds the Engine's mutex.
func (h *Hold) loseGroup(cause error) {
	if h.ended != nil {
		return
	}
	h.end(cause)
	if !errors.Is(cause, errs.ErrClosed) {
		survivors := slices.DeleteFunc(slices.Clone(h.members), func(member *Hold) bool { return member.grant.over })
		h.engine.spawn(func() { _ = unlockAll(survivors) })
	}
}

func (h *Hold) unlockMembers() error {
	h.engine.mu.Lock()
	again := h.unlocked
	h.unlocked = true
	for _, member := range h.members {
		member.grant.checkLease()
	}
	lost := h.ended
	h.end(context.Canceled)
	h.engine.mu.Unlock()
	if again {
		return errs.Wrap("unlock", h.name, errs.ErrNotHeld)
	}
	if err := unlockAll(h.members); lost == nil {
		return err
	}
	return lost
}

// unlockAll unlocks side by side, so that an outage is waited out once.
func unlockAll(holds []*Hold) error {
	failures := make([]error, len(holds))
	var unlocking sync.WaitGroup
	for i, h := range holds {
		unlocking.Go(func() { failures[i] = h.Unlock() })
	}
	unlocking.Wait()
	return errors.Join(failures...)
}
