package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/wake"
)

// errCompete says that the hold in the context gives no right, so the call competes like a stranger.
var errCompete = errors.New("compete")

// nester is a call that waits for the hold in its context to become the innermost.
type nester struct {
	hold     *Hold
	signal   wake.Signal
	admitted bool
}

// reenter nests a new hold in the grant of the one that ctx carries.
func (r request) reenter(ctx context.Context, through *Hold) (*Hold, error) {
	e, g := r.engine, through.grant
	n := &nester{hold: r.newHold(ctx, g), signal: wake.NewSignal()}
	n.hold.through = through
	ended := ctx.Err()

	e.mu.Lock()
	err := r.mayReenter(through)
	switch {
	case err != nil:
	case ended != nil:
		err = ended
	case g.admit(n):
	case r.noWait, r.options.MaxWaiters > 0 && len(g.nesters) >= r.options.MaxWaiters:
		err = errs.ErrNotAcquired
	case slices.ContainsFunc(g.nesters, n.deadlocksWith):
		err = fmt.Errorf("%w: another reader inside this write hold already waits to write", errs.ErrWouldDeadlock)
	default:
		g.nesters = append(g.nesters, n)
	}
	waits := err == nil && !n.admitted
	e.mu.Unlock()

	if waits {
		err = r.awaitSiblings(ctx, n)
	}
	if err == nil {
		err = r.showReentry(ctx, n.hold)
	}
	if err != nil {
		return nil, err
	}
	return n.hold, nil
}

// mayReenter applies the rules that do not depend on sibling holds. The caller holds the Engine's mutex.
func (r request) mayReenter(through *Hold) error {
	g := through.grant
	switch standing := through.standing(); {
	case errors.Is(standing, errs.ErrNotHeld):
		return errCompete
	case standing != nil:
		return standing
	case r.kind.Layout != g.kind.Layout:
		return errs.Invalid("the context holds this name as a %s", g.kind.Layout)
	case r.kind.Sharing == Counted:
		return errCompete
	case r.kind.Recount == nil:
		return fmt.Errorf("%w: the context already holds this mutex", errs.ErrWouldDeadlock)
	case r.kind.Sharing != Shared && through.ancestry().exclusive == 0:
		return fmt.Errorf("%w: the context holds only the read side", errs.ErrWouldDeadlock)
	case r.options.Fencing != Unfenced && g.token == 0:
		return errs.Invalid("a fenced lock cannot nest in an unfenced hold")
	}
	return nil
}

// awaitSiblings involves no one outside the grant, so it needs neither Redis nor the waiting loop.
func (r request) awaitSiblings(ctx context.Context, n *nester) error {
	e, g := r.engine, n.hold.grant
	since := time.Now()
	defer time.AfterFunc(longWait, n.signal.Raise).Stop()
	if !r.giveUp.IsZero() {
		defer time.AfterFunc(time.Until(r.giveUp), n.signal.Raise).Stop()
	}
	for {
		select {
		case <-n.signal:
		case <-ctx.Done():
		}
		ended := ctx.Err()
		e.mu.Lock()
		if n.admitted {
			e.mu.Unlock()
			return nil
		}
		err := r.mayReenter(n.hold.through)
		switch {
		case err != nil:
		case ended != nil:
			err = ended
		case !r.giveUp.IsZero() && time.Until(r.giveUp) <= 0:
			err = errs.ErrNotAcquired
		default:
			g.warnOfSelfWait(since)
			e.mu.Unlock()
			continue
		}
		g.nesters = remove(g.nesters, n)
		e.mu.Unlock()
		return err
	}
}

// admit adds the nester's hold if every live hold that it cannot share with is one that it came through.
func (g *grant) admit(n *nester) bool {
	all, own := g.depth(), n.hold.through.ancestry()
	if all.exclusive != own.exclusive || n.hold.kind.Sharing != Shared && all.shared != own.shared {
		return false
	}
	if g.counting == nil {
		g.counting = make(chan struct{}, 1)
	}
	g.holds = append(g.holds, n.hold)
	n.admitted = true
	return true
}

// deadlocksWith reports whether both want to write, and each keeps a read hold that the other waits for.
func (n *nester) deadlocksWith(other *nester) bool {
	a, b := n.hold, other.hold
	return a.kind.Sharing != Shared && b.kind.Sharing != Shared && a.readsApartFrom(b) && b.readsApartFrom(a)
}

func (h *Hold) readsApartFrom(other *Hold) bool {
	for read := h.through; read != nil; read = read.through {
		if read.kind.Sharing != Shared || read.unlocked {
			continue
		}
		common := other.through
		for common != nil && common != read {
			common = common.through
		}
		return common == nil // what lies outside the innermost read is common if that is
	}
	return false
}

// admitNesters runs after a hold has ended. It also wakes those whose right has ended with it.
func (g *grant) admitNesters() {
	g.nesters = slices.DeleteFunc(g.nesters, func(n *nester) bool {
		through := n.hold.through
		void := through.ended != nil || n.hold.kind.Sharing != Shared && through.ancestry().exclusive == 0
		if void || g.admit(n) {
			n.signal.Raise()
			return true
		}
		return false
	})
}
