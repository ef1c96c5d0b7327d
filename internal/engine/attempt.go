package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/internal/task"
	"github.com/leash/leash/watchdog"
)

const mostLateGrants = 5

var errCarrierLeft = errors.New("the caller that made the attempt has left")

var errLateGrant = fmt.Errorf("%w: the grant arrived after its own lease had ended", errs.ErrUnavailable)

// seat is an owner that has no grant yet, and what the store may have of it.
// All attempts from one seat use that owner, so a repeated attempt finds its own grant.
type seat struct {
	owner    *store.Owner
	terms    terms     // of its last attempt
	since    time.Time // when the waiter came for whom it was made
	attempts int
	placed   bool // it may stand in the queue
	moved    bool // the store has moved its place back, which happens once at most, or an impatient client could starve
	mayHold  int  // how many grants its unanswered attempts may have won
	offer    offer
	handOff  store.HandOff // the last word of one
	round    int           // the roster's last call that named it
}

// attempt is one question to the store.
type attempt struct {
	seat  *seat
	ask   store.Ask
	head  *waiter // for whom it was made
	began time.Time
	round int // the roster's first call that may cross it
}

func (ln *line) newSeat(w *waiter) *seat {
	owner := w.engine.names.New(ln.kind.Form, ln.lane.key, ln.depth)
	owner.Fair, owner.Detail = w.options.Fair, ln.detail
	return &seat{owner: owner, terms: w.terms, since: w.start}
}

// vacate undoes what a seat, which may be nil, has left in the store.
func (ln *line) vacate(s *seat) {
	if s == nil {
		return
	}
	e := ln.lane.engine
	e.store.Forget(s.owner)
	if s.placed && ln.roster != nil { // a release could overtake the roster's call that places it
		ln.roster.leaving = append(ln.roster.leaving, s.owner.Name)
	}
	if s.mayHold > 0 || s.placed && ln.roster == nil {
		ln.giveBack(s, 0, max(s.mayHold, 1))
	}
}

// giveBack releases some of the owners of an attempt.
func (ln *line) giveBack(s *seat, from, to int) {
	for i := from; i < to; i++ {
		owner, busy := s.owner.Companion(i), s.handOff.Busy
		ln.start(func() {
			ln.lane.engine.discard(owner, busy)
			ln.lane.mu.Lock()
		})
	}
}

// alike yields the oldest waiters that a grant on these terms can serve. It looks only so far, to keep its cost level,
// and never past a waiter that nobody may pass.
func (ln *line) alike(t terms) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		seen := 0
		for w := range ln.waiters.all() {
			seen++
			if seen > store.MostOwners || w.terms != t && (w.terms.impassable() || t.resizable) || w.terms == t && !yield(w) {
				return
			}
		}
	}
}

// begin makes the line ask for its oldest waiter, and for all others that the same attempt can serve.
func (ln *line) begin(head *waiter) attempt {
	switch s := ln.seat; {
	case head.seat != nil:
		ln.seat = head.seat
	case s == nil, s.mayHold > 0 && s.terms != head.terms: // a stray attempt must not shorten the lease of a later one
		ln.vacate(s)
		ln.seat = ln.newSeat(head)
	}
	ln.seat.terms = head.terms
	ln.seat.owner.Lease = max(ln.seat.owner.Lease, head.terms.lease.Length)
	ln.seat.attempts++
	a := attempt{seat: ln.seat, head: head, began: time.Now()}
	a.ask = store.Ask{
		Lease: head.terms.lease.Length, Fencing: head.terms.fencing, Detail: ln.detail, Inside: head.inside,
		Total: ln.total, Permits: head.terms.permits, Resizable: head.terms.resizable,
		Owners: max(ln.usable(head.terms), ln.seat.mayHold), InOrder: head.options.Fair,
	}
	if ln.order != noWaiting {
		a.ask.Waiter = ln
	}
	if ln.seat.placed && !ln.seat.moved && head.start.After(ln.seat.since) {
		a.ask.HeirWaited = a.began.Sub(head.start)
	}
	if ln.order == byClient && head.terms.plain() {
		a.ask.Attempt = ln.seat.attempts
	}
	if ln.roster != nil {
		a.ask.Leaving, a.round = ln.roster.stillAhead(), ln.roster.unfinished()
	}
	if ln.state = asking; ln.troubleSince.IsZero() {
		ln.troubleSince = a.began
	}
	return a
}

func (ln *line) usable(t terms) (grants int) {
	for range ln.alike(t) {
		if grants++; !ln.kind.Many || (grants+1)*t.permits > min(cmp.Or(ln.total, store.MostOwners), store.MostOwners) {
			break
		}
	}
	return grants
}

// carry makes an attempt on the caller's own goroutine, and lets go of the lane's mutex meanwhile.
// If the caller's time runs out first, the line repeats the attempt for whoever has come since.
func (ln *line) carry(w *waiter) {
	w.engine.tasks.add(1) // Stop must wait for it, and for its clean-up
	defer w.engine.tasks.add(-1)
	a := ln.begin(w)
	ln.lane.mu.Unlock()
	answer, failure := w.engine.store.Acquire(w.ctx, earlier(a.began.Add(w.engine.config.Outage), w.giveUp), a.seat.owner, a.ask)
	ln.lane.mu.Lock()
	if failure != nil && w.overdue() && (failure.Retryable || isClosed(w.cancelled)) {
		failure = &store.Failure{Err: errCarrierLeft, MayHaveRun: failure.MayHaveRun}
	}
	ln.settle(a, answer, failure)
}

// ask makes an attempt that no caller's leaving can cut short. It returns with the lane's mutex held.
func (ln *line) ask(a attempt) {
	e := ln.lane.engine
	answer, failure := e.store.Acquire(context.Background(), a.began.Add(e.config.Outage), a.seat.owner, a.ask)
	ln.lane.mu.Lock()
	ln.settle(a, answer, failure)
}

// settle acts on the outcome of an attempt, and moves the line on.
func (ln *line) settle(a attempt, answer store.Answer, failure *store.Failure) {
	var pause time.Duration
	switch {
	case failure != nil:
		pause = ln.onFailure(a, failure)
	case answer.Verdict == store.Granted:
		pause = ln.onGrant(a, answer)
	case answer.Verdict == store.Open:
		ln.onOpen(a, answer.Passage)
	default:
		pause = ln.onRefusal(a, answer)
	}
	if ln.roster != nil {
		ln.roster.settle(a)
	}
	ln.proceed(pause)
}

func (ln *line) noteAnswer(refused bool) {
	ln.refused, ln.troubleSince, ln.failure = refused, time.Time{}, nil
	ln.failures, ln.lateGrants = 0, 0
}

func (ln *line) onFailure(a attempt, failure *store.Failure) (pause time.Duration) {
	if failure.MayHaveRun {
		a.seat.mayHold = a.ask.Owners
	}
	switch {
	case errors.Is(failure.Err, errCarrierLeft): // which says nothing of the store
		return 0
	case failure.Retryable:
		ln.failure = failure.Err
		ln.failures++
		return task.Backoff(ln.failures)
	}
	// Those who would only hear the same one by one are told too. A lack of replicas, though, may pass.
	left := store.MostOwners
	if errors.Is(failure.Err, errs.ErrNotReplicated) {
		left = a.ask.Owners
	}
	for w := range ln.alike(a.seat.terms) {
		if left--; left < 0 || w.start.After(a.began) {
			break
		}
		ln.dismiss(w, failure.Err)
	}
	if ln.noteAnswer(false); ln.roster == nil && a.seat.mayHold > 0 {
		ln.vacate(a.seat)
		ln.seat = nil
	}
	return 0
}

// onLateGrant asks again, until it is plain that no answer can come within so short a lease.
func (ln *line) onLateGrant(a attempt) (pause time.Duration) {
	failure := &store.Failure{Err: errLateGrant, Retryable: true, MayHaveRun: true}
	usable := cmp.Or(a.seat.terms.lease.Limit, a.ask.Lease-watchdog.Margin(a.ask.Lease))
	if ln.lateGrants++; ln.lateGrants >= mostLateGrants && ln.lane.engine.store.RTT(ln.lane.key) >= usable {
		failure.Err, failure.Retryable = errs.Invalid("a lease of %v ends before Redis's answer arrives", a.ask.Lease), false
	}
	return ln.onFailure(a, failure)
}

func (ln *line) onRefusal(a attempt, answer store.Answer) (pause time.Duration) {
	ln.noteAnswer(true)
	if ln.order == noWaiting {
		ln.dismissAll(errs.ErrNotAcquired)
		return 0
	}
	if a.seat.placed = true; answer.Offered > 0 {
		a.seat.offer = offer{a.seat.attempts, answer.Sent, answer.Offered}
	}
	a.seat.moved = a.seat.moved || answer.Moved
	ln.noteRound(a, answer.Round)
	if g := ln.lane.grants.first(); g != nil && ln.kind.Nesting != Competes && ln.depth == 0 {
		g.warnOfLongWait(a.head.start)
	}
	if ln.roster != nil && ln.roster.promote(answer.First) || ln.state == recalled {
		return 0
	}
	if pause = ln.recheck(); answer.RetryIn >= 0 {
		pause = min(pause, answer.RetryIn+time.Millisecond)
	}
	return pause
}

// onOpen lets through those who were waiting when the store was asked. For the others it may have closed again.
func (ln *line) onOpen(a attempt, passage store.Passage) {
	ln.noteAnswer(false)
	a.seat.placed = false
	ln.letThrough(a.began, passage)
}

// noteRound lets through those who were known to wait before an opening that the line has missed.
func (ln *line) noteRound(a attempt, round string) {
	if round > ln.round {
		ln.letThrough(ln.roundSeen, store.Passage{})
		ln.round = round
	}
	if round != "" {
		ln.roundSeen = a.began
	}
}

func (ln *line) letThrough(cameBy time.Time, passage store.Passage) {
	for w := range ln.waiters.all() {
		if w.start.After(cameBy) {
			break
		}
		ln.remove(w)
		*w.passage = passage
		w.serve(nil)
	}
}

// onGrant gives each grant to the oldest waiter that it can serve, who need not be the one it was asked for.
func (ln *line) onGrant(a attempt, answer store.Answer) (pause time.Duration) {
	s, used := a.seat, 0
	ln.head()
	for w := range ln.alike(s.terms) {
		if used == answer.Owners || ln.roster != nil && !a.mayPassTo(w) {
			break
		}
		if w.overdue() {
			continue
		}
		h := ln.lane.accept(s.owner.Companion(used), w, answer, w.terms.lease)
		if h == nil && used == 0 {
			return ln.onLateGrant(a)
		} else if h == nil {
			break
		}
		h.grant.busy = s.handOff.Busy
		ln.remove(w)
		w.serve(h)
		used++
	}
	ln.noteAnswer(false)
	ln.giveBack(s, used, max(answer.Owners, s.mayHold))
	ln.lane.engine.store.Forget(s.owner)
	// A call of the roster's that crossed the attempt may have put the seat back in the queue.
	s.placed, s.mayHold, ln.seat = ln.roster != nil && s.round >= a.round, 0, nil
	if ln.roster != nil {
		ln.roster.spend(s)
	}
	if ln.lane.blocks(ln.kind) {
		return ln.recheck()
	}
	return 0
}

// mayPassTo keeps the order of arrival, but among callers who came within about a round trip of each other.
// Without that leeway, an overloaded line would ask for one expiring caller after another, and serve none.
func (a attempt) mayPassTo(w *waiter) bool {
	return w.seat == a.seat || w.start.Sub(a.head.start) <= 2*time.Since(a.began)
}
