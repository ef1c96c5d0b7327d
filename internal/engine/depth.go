package engine

import (
	"context"
	"strconv"
	"time"

	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/watchdog"
)

// depth counts holds.
type depth struct{ exclusive, shared int }

func (d *depth) add(h *Hold) {
	if h.kind.Sharing == Shared {
		d.shared++
	} else {
		d.exclusive++
	}
}

func (g *grant) depth() (d depth) {
	for _, h := range g.holds {
		d.add(h)
	}
	return d
}

// ancestry counts h and the holds that it came through, as far as they are not unlocked.
func (h *Hold) ancestry() (d depth) {
	for ; h != nil; h = h.through {
		if !h.unlocked {
			d.add(h)
		}
	}
	return d
}

// showReentry has Redis confirm a nested hold, and undoes the hold if it does not.
func (r request) showReentry(ctx context.Context, h *Hold) error {
	e, g := r.engine, h.grant
	failure := g.showDepth(ctx, earlier(g.patience(g.lease.Deadline()), r.giveUp))
	e.mu.Lock()
	g.checkLease()
	err := h.ended
	if err == nil && failure != nil {
		err = failure.Err
	}
	var undone <-chan struct{}
	if err != nil {
		h.unlocked = true
		if tellRedis := g.detach(h); tellRedis != nil {
			undone = e.spawn(func() { _ = tellRedis(g) }) // it retries for as long as that helps
		}
	}
	e.mu.Unlock()
	awaitBriefly(undone)
	return err
}

// showUnlock lowers the depth after an Unlock that was not the last.
func (g *grant) showUnlock() error {
	failure := g.showDepth(context.Background(), g.patience(g.lease.Deadline()))
	if failure == nil {
		return nil
	}
	if failure.Passing {
		g.engine.mu.Lock()
		g.engine.spawn(func() { g.showDepth(context.Background(), time.Now().Add(cleanUpFor)) })
		g.engine.mu.Unlock()
	}
	return failure.Err
}

// showDepth makes Redis show the depth as it is now. It sets the count and never adds, so it is safe to repeat.
func (g *grant) showDepth(ctx context.Context, deadline time.Time) *link.Failure {
	return g.engine.link.Retry(ctx, deadline, func() *link.Failure {
		select {
		case g.counting <- struct{}{}:
		default:
			select {
			case g.counting <- struct{}{}:
			case <-ctx.Done():
				return &link.Failure{Err: ctx.Err()}
			case <-time.After(time.Until(deadline)):
				return &link.Failure{Err: errSilent, Passing: true}
			}
		}
		failure := g.recount(ctx, deadline)
		if failure == nil || failure.Settled == nil {
			<-g.counting
			return failure
		}
		g.engine.mu.Lock()
		defer g.engine.mu.Unlock()
		g.engine.spawn(func() { <-failure.Settled; <-g.counting }) // the next write must not overtake this one
		return failure
	})
}

func (g *grant) recount(ctx context.Context, deadline time.Time) *link.Failure {
	e := g.engine
	e.mu.Lock()
	wanted := g.depth()
	if g.over || g.shown == wanted {
		e.mu.Unlock()
		return nil
	}
	g.shown = depth{}
	e.mu.Unlock()

	reply, failure := e.link.Try(ctx, deadline, link.Call{
		Repeatable: true,
		Script:     g.kind.Recount,
		Keys:       g.keys[:1],
		Args:       []string{g.owner, strconv.Itoa(wanted.exclusive), strconv.Itoa(wanted.shared)},
	})
	if failure != nil {
		return failure
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if held, _ := reply.AsBool(); held || g.over {
		g.shown = wanted
		return nil
	}
	cause := lostBecause(watchdog.ErrGone)
	g.lose(cause)
	return &link.Failure{Err: cause}
}
