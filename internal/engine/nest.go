package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
)

// errCompete says that the hold in the context gives no right, so the call competes like a stranger.
var errCompete = errors.New("compete")

// nesting is the state of a grant that has been re-entered. The lane's mutex guards it.
//
// A hold that takes turns gets in only if it came through every live hold. So the holds before the newest such hold are all
// its ancestors, and those after it all descend from it. Their order therefore answers most questions in constant time.
type nesting struct {
	tally
	exclusive chain[Hold] // the live holds that take turns, oldest first
	nests     chain[nest] // they lie on one path of ancestors, so they are no more than the depth
	waiting   int
	orphans   int // holds that were lost with their multi-lock, and are not yet unlocked
}

// nested is a hold's position in its grant.
type nested struct {
	through *Hold
	version int // of the depth that first counted it
	level   int // 0 for the grant's first hold, and else one more than that of through
	// meetsImporters is true if importers could be as deep as the hold when it was admitted. Its caller then waits for a stand-in.
	meetsImporters bool
	orphaned       bool
	inExclusive    link[Hold]
	nest           *nest // nil unless calls wait to come through this hold
}

// nest is the queue of the calls that wait to re-enter through one hold.
type nest struct {
	through            *Hold
	inNesting          link[nest]
	sharing, exclusive chain[waiter]
	warning            *time.Timer
}

// reenter nests a new hold in the grant of the one that the context carries.
func (r request) reenter(through *Hold) (*Hold, error) {
	h, err := r.nestIn(through)
	if err != nil {
		return nil, cmp.Or(through.loss(), err) // a loss, rather than the error of the context that it has ended
	}
	if h.nested.meetsImporters {
		if err := cmp.Or(r.takeStandIn(h), h.standing()); err != nil {
			r.awaitTidy(r.engine.letGo([]*Hold{h}))
			return nil, cmp.Or(through.loss(), err)
		}
	}
	if !r.engine.config.LocalReentry {
		if err := through.grant.showReentry(&r, h); err != nil {
			return nil, err
		}
	}
	return h, nil
}

func (r *request) nestIn(through *Hold) (h *Hold, err error) {
	g, ended := through.grant, r.ctx.Err()
	g.lane.mu.Lock()
	switch err = cmp.Or(r.mayReenter(through), ended); {
	case err != nil:
	case g.hasRoom(r.kind, through):
		h, err = g.admit(r, through)
	case r.noWait, r.options.MaxWaiters > 0 && g.nesting.waiting >= r.options.MaxWaiters:
		err = errs.ErrNotAcquired
	case r.kind.Nesting == TakesTurns && g.nesting.wouldDeadlock(through):
		err = fmt.Errorf("%w: another reader inside this write hold already waits to write", errs.ErrWouldDeadlock)
	default:
		w := &waiter{request: *r}
		w.sleep(g.lane, through.enqueue(w))
		return w.outcome()
	}
	g.lane.unlock()
	return h, err
}

// mayReenter applies the rules that do not depend on sibling holds.
func (r *request) mayReenter(through *Hold) error {
	g := through.grant
	switch standing := through.standing(); {
	case errors.Is(standing, errs.ErrNotHeld):
		return errCompete
	case standing != nil:
		return standing
	case r.kind.Form.Layout != g.kind.Form.Layout:
		return errs.Invalid("the context holds this name as %s", errs.Indefinite(g.kind.Form.Layout))
	case r.kind.Nesting == Competes:
		return errCompete
	case r.kind.Nesting == Deadlocks:
		return fmt.Errorf("%w: the context already holds this %s", errs.ErrWouldDeadlock, r.kind.Name)
	case r.options.Fencing != store.Unfenced && g.token == 0:
		return errs.Invalid("a fenced lock cannot nest in an unfenced hold")
	}
	g.startNesting()
	if oldest := g.nesting.exclusive.first(); r.kind.Nesting == TakesTurns && (oldest == nil || through.before(oldest)) {
		return fmt.Errorf("%w: the context holds only the read side", errs.ErrWouldDeadlock)
	}
	return nil
}

func (h *Hold) before(other *Hold) bool { return h.nested.version < other.nested.version }

func (g *grant) startNesting() {
	if g.nesting == nil {
		g.nesting = &nesting{}
		g.nesting.add(g.holds.first(), nil)
		g.nesting.start()
	}
}

func (n *nesting) add(h, through *Hold) {
	n.count(h, 1)
	h.nested = &nested{through: through, version: n.version}
	if through != nil {
		h.nested.level = through.nested.level + 1
		h.nested.meetsImporters = h.depth() <= h.grant.importerDepth
	}
	if h.kind.Nesting == TakesTurns {
		n.exclusive.pushBack(&h.nested.inExclusive, h)
	}
}

// hasRoom reports whether every live hold that a call cannot share with is one that it comes through.
func (g *grant) hasRoom(kind *Kind, through *Hold) bool {
	newest := g.nesting.exclusive.last()
	if kind.Nesting == Shares {
		return newest == nil || !through.before(newest)
	}
	for live, own := g.holds.back, through; live.element == own; live = live.prev {
		if own == newest {
			return true
		}
		for own = own.nested.through; own.inGrant.element == nil; {
			own = own.nested.through // past those that are unlocked; newest is not
		}
	}
	return false
}

func (g *grant) admit(r *request, through *Hold) (*Hold, error) {
	h := r.newHold(g)
	if !g.attach(h) {
		return nil, through.standing()
	}
	g.nesting.add(h, through)
	g.showSoon()
	return h, nil
}

// unnest follows the removal of a hold, and returns the version of the depth that shows it.
func (g *grant) unnest(h *Hold) int {
	n := g.nesting
	if n == nil {
		return 0
	}
	n.exclusive.remove(&h.nested.inExclusive)
	if n.count(h, -1); h.nested.orphaned {
		n.orphans--
	}
	g.loseIfOrphaned()
	g.showSoon()
	g.admitNested()
	return n.version
}

// forgetNesting starts afresh for the next turn. Those who wait to come through the last hold have lost their right.
func (g *grant) forgetNesting() {
	if g.admitNested(); g.nesting != nil {
		g.nesting.cancelShowing()
		g.nesting = nil
	}
}

// admitNested runs after a hold has ended. It serves those who now have room, and dismisses those whose right has ended.
func (g *grant) admitNested() {
	if g.nesting == nil {
		return
	}
	for n := range g.nesting.nests.all() {
		first, second := &n.sharing, &n.exclusive
		if first.len > 0 && second.len > 0 && second.first().start.Before(first.first().start) {
			first, second = second, first
		}
		n.serve(first)
		n.serve(second)
	}
}

func (n *nest) serve(waiters *chain[waiter]) {
	g := n.through.grant
	for w := range waiters.all() {
		switch err := w.mayReenter(n.through); {
		case err != nil:
			n.remove(w)
			w.dismiss(err)
		case g.hasRoom(w.kind, n.through):
			n.remove(w)
			if h, err := g.admit(&w.request, n.through); err != nil {
				w.dismiss(err)
			} else {
				w.serve(h)
			}
		default:
			return
		}
	}
}

func (h *Hold) enqueue(w *waiter) *nest {
	g, n := h.grant, h.nested.nest
	if n == nil {
		n = &nest{through: h}
		n.warning = time.AfterFunc(longWait, n.warn)
		h.nested.nest = n
		g.nesting.nests.pushBack(&n.inNesting, n)
	}
	n.chainOf(w).pushBack(&w.inQueue, w)
	g.nesting.waiting++
	return n
}

func (n *nest) chainOf(w *waiter) *chain[waiter] {
	if w.kind.Nesting == Shares {
		return &n.sharing
	}
	return &n.exclusive
}

func (n *nest) remove(w *waiter) {
	nesting := n.through.grant.nesting
	n.chainOf(w).remove(&w.inQueue)
	if nesting.waiting--; n.sharing.len+n.exclusive.len == 0 {
		n.warning.Stop()
		n.through.nested.nest = nil
		nesting.nests.remove(&n.inNesting)
	}
}

func (n *nest) giveUp(w *waiter) {
	n.remove(w)
	w.timeOut(errs.ErrNotAcquired)
}

func (n *nest) warn() {
	g := n.through.grant
	g.lane.mu.Lock()
	defer g.lane.unlock()
	for _, w := range []*waiter{n.sharing.first(), n.exclusive.first()} {
		if w != nil {
			g.warnOfLongWait(w.start)
			n.warning.Reset(longWait)
		}
	}
}

// wouldDeadlock reports whether another call waits to write, and each keeps a read hold that the other waits for.
func (n *nesting) wouldDeadlock(through *Hold) bool {
	for other := range n.nests.all() {
		if other.exclusive.len > 0 && through.readsApartFrom(other.through) && other.through.readsApartFrom(through) {
			return true
		}
	}
	return false
}

// readsApartFrom reports whether h is, or came through, a live read hold that other did not come through.
func (h *Hold) readsApartFrom(other *Hold) bool {
	for h != nil && (h.kind.Nesting != Shares || h.inGrant.element == nil) {
		h = h.nested.through
	}
	for h != nil && other != nil && other != h {
		other = other.nested.through
	}
	return h != nil && other == nil // what lies outside the innermost read is common if that is
}
