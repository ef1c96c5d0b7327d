package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/leash/leash/internal/errs"
)

// The phases of an Engine, in order.
const (
	open     = iota
	draining // no new owners
	closed   // no holds either
)

const (
	// Stop lets clean-ups and reports run for so long, and Wait the reports for a last moment.
	stopGrace  = 450 * time.Millisecond
	lastMoment = 50 * time.Millisecond
	// stuckAfter is how long an observer may keep a hold from its caller during a drain.
	stuckAfter = time.Second
)

// Drain turns away waiters and new owners, and waits until every hold has ended or ctx has.
func (e *Engine) Drain(ctx context.Context) error {
	e.enter(draining)
	for {
		round, cancel := context.WithTimeout(ctx, stuckAfter)
		drained := e.grants.await(round)
		cancel()
		switch {
		case drained:
			return nil
		case ctx.Err() != nil:
			e.warnOfUndrained()
			return ctx.Err()
		case e.config.Observer != nil:
			e.eachGrant(func(g *grant) {
				if g.stuckInObserver() {
					g.lose(errs.ErrClosed)
				}
			})
		}
	}
}

// Stop ends every hold with ErrClosed, and gives their Unlocks and all clean-ups a moment. What they miss expires.
func (e *Engine) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	e.enter(closed)
	e.eachGrant(func(g *grant) {
		if g.awaited = g.isHeld(); g.awaited {
			e.unlocks.add(1)
			g.lose(errs.ErrClosed)
		}
	})
	e.unlocks.await(ctx)
	e.grants.await(ctx)
	e.tasks.await(ctx)
	e.reports.await(ctx)
	e.tasks.disband()
}

// Wait waits for the Engine's goroutines, except those that users' code keeps.
func (e *Engine) Wait() {
	e.watchdog.Close()
	e.tasks.await(context.Background())
	ctx, cancel := context.WithTimeout(context.Background(), lastMoment)
	defer cancel()
	e.reports.disband()
	e.reports.await(ctx)
}

// UntilStop returns a context that also ends, with the cause ErrClosed, when the Engine begins to drain or stop.
func (t *Target) UntilStop(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(t.engine.stopping, func() { cancel(errs.ErrClosed) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// Sleep returns ctx's error if that ends first, and ErrClosed if the Engine begins to drain or stop.
func (t *Target) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-t.engine.stopping.Done():
		return errs.ErrClosed
	}
}

// enter dismisses those whom the phase turns away. A waiter reads the phase under its lane's mutex, so none slips in behind.
func (e *Engine) enter(phase int32) {
	defer e.beginStop(errs.ErrClosed)
	if phase == closed {
		e.phase.Store(closed)
	} else {
		e.phase.CompareAndSwap(open, phase)
	}
	e.eachLane(func(l *lane) {
		for ln := range l.lines.all() {
			if e.turnsAway(ln.lineKey) {
				ln.dismissAll(errs.ErrClosed)
			}
		}
	})
}

// turnsAway lets an importer in during a drain, as it only re-enters.
func (e *Engine) turnsAway(key lineKey) bool {
	phase := e.phase.Load()
	return phase == closed || phase == draining && key.depth == 0
}

func (e *Engine) eachLane(visit func(*lane)) {
	e.mu.Lock()
	lanes := slices.Collect(maps.Values(e.lanes))
	e.mu.Unlock()
	for _, l := range lanes {
		l.mu.Lock()
		visit(l)
		l.mu.Unlock()
	}
}

func (e *Engine) eachGrant(visit func(*grant)) {
	e.eachLane(func(l *lane) {
		for g := range l.grants.all() {
			visit(g)
		}
	})
}
