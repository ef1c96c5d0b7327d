package engine

import (
	"cmp"
	"time"

	"github.com/leash/leash/internal/errs"
)

// order says how a line's waiters stand in the store's queue.
type order uint8

const (
	byClient  order = iota // they share one place, so clients take turns
	byArrival              // each has its own
	noWaiting              // there is one caller, who takes no place
)

// lineKey is what the waiters of one line have in common.
type lineKey struct {
	kind   *Kind
	order  order
	total  int
	detail string
	depth  int // 0, or that of importers
}

func (r request) lineKey() lineKey {
	key := lineKey{kind: r.kind, total: r.options.Total, detail: r.detail}
	if r.ticket != nil {
		key.depth = r.ticket.depth + 1
	}
	switch {
	case r.noWait:
		key.order = noWaiting
	case r.options.Fair && r.ticket == nil: // importers have a queue of their own, in which a client has one place
		key.order = byArrival
	}
	return key
}

type lineState uint8

const (
	fresh    lineState = iota // its first waiter is about to come
	resting                   // it waits for a wake-up, a local release or its timer
	asking                    // an attempt is on its way
	recalled                  // as asking, but it was woken meanwhile, so a refusal may be out of date
	ended                     // nobody waits, and it has left the lane
)

// line is a queue of waiters. It owns their attempt and their place, so that neither ends when one of them leaves.
// The lane's mutex guards it.
type line struct {
	lineKey
	lane   *lane
	inLane link[line]
	state  lineState

	waiters chain[waiter] // oldest first
	surplus chain[waiter] // those beyond their MaxWaiters, who stay only while they might all get in
	seat    *seat         // the shared one, or that of the attempt on its way
	roster  *roster       // if they wait by arrival

	timer *time.Timer
	askAt time.Time // while resting

	refused              bool      // the store's last answer
	troubleSince         time.Time // when the first attempt after that answer was made
	failures, lateGrants int
	failure              error

	round     string // the store's, as of the attempt that began at roundSeen
	roundSeen time.Time

	chores int           // goroutines that work for it
	tidy   chan struct{} // if not nil, a caller waits for them
}

func (l *lane) openLine(key lineKey) *line {
	ln := &line{lineKey: key, lane: l}
	if key.order == noWaiting {
		l.lines.pushBack(&ln.inLane, ln)
	} else {
		l.lines.pushFront(&ln.inLane, ln)
	}
	if key.order == byArrival {
		ln.roster = &roster{line: ln, members: map[string]*waiter{}}
	}
	return ln
}

// admit adds a waiter. The one who opens the line makes its first attempt, which spares a lone caller two goroutine switches.
func (ln *line) admit(w *waiter) {
	ln.waiters.pushBack(&w.inQueue, w)
	if ln.order != noWaiting {
		ln.lane.waiting++
		if limit := w.options.MaxWaiters; limit > 0 && ln.lane.waiting > limit {
			ln.surplus.pushBack(&w.inSurplus, w)
		}
	}
	if ln.roster != nil {
		ln.roster.enrol(w)
	}
	ln.noteTidy()
	switch {
	case ln.state != fresh:
		if ln.shed(); ln.kind.Form.HasRounds {
			ln.wake() // to learn in which round it came
		}
	case ln.order != noWaiting && ln.lane.blocks(ln.kind):
		ln.proceed(ln.recheck())
	default:
		ln.carry(w)
	}
	if ln.roster != nil {
		ln.roster.flush()
	}
}

// remove takes out a waiter that is about to be served or dismissed.
func (ln *line) remove(w *waiter) {
	ln.waiters.remove(&w.inQueue)
	ln.surplus.remove(&w.inSurplus)
	if ln.order != noWaiting {
		ln.lane.waiting--
	}
	if ln.roster != nil {
		ln.roster.drop(w)
	}
}

func (ln *line) dismiss(w *waiter, err error) {
	ln.remove(w)
	w.dismiss(err)
}

func (ln *line) dismissAll(err error) {
	for w := range ln.waiters.all() {
		ln.dismiss(w, err)
	}
	ln.endIfEmpty()
}

func (ln *line) giveUp(w *waiter) {
	ln.timeOut(w)
	if ln.endIfEmpty(); ln.state == resting && ln.mustIntroduce(ln.waiters.first()) {
		ln.proceed(0)
	}
}

// mustIntroduce reports whether the head would not hear its call: it has a place of its own from which it has never asked,
// or the last refusal was of other permits.
func (ln *line) mustIntroduce(head *waiter) bool {
	unheard := head.seat != nil && head.seat.attempts == 0
	if s := ln.seat; s != nil {
		unheard = unheard || s.terms.permits != head.terms.permits || s.terms.resizable != head.terms.resizable
	}
	return unheard && ln.failure == nil && !ln.lane.blocks(ln.kind)
}

func (ln *line) timeOut(w *waiter) {
	if ln.roster != nil && ln.waiters.first() == w {
		ln.roster.bequeath(w)
	}
	ln.remove(w)
	w.timeOut(ln.whyTimeRanOut())
}

// whyTimeRanOut never gives ErrNotAcquired for an outage, nor ErrUnavailable while the store is answering.
func (ln *line) whyTimeRanOut() error {
	switch {
	case ln.failure != nil:
		return ln.failure
	case !ln.troubleSince.IsZero() && ln.lane.engine.store.Silent(ln.lane.key):
		return errs.ErrSilent
	}
	return errs.ErrNotAcquired
}

// head returns the oldest waiter that has time left, or nil.
func (ln *line) head() *waiter {
	for w := ln.waiters.first(); w != nil; w = ln.waiters.first() {
		switch {
		case w.overdue():
			ln.timeOut(w)
		case !w.lastChance.IsZero() && time.Until(w.lastChance) <= 0:
			w.lastChance = time.Time{}
			ln.waiters.remove(&w.inQueue)
			ln.waiters.pushBack(&w.inQueue, w)
		default:
			return w
		}
	}
	return nil
}

// shed turns away those beyond their MaxWaiters, once it is certain that they would have to wait.
func (ln *line) shed() {
	if ln.surplus.len == 0 || !ln.refused && ln.failure == nil && !ln.lane.blocks(ln.kind) {
		return
	}
	for w := ln.surplus.last(); w != nil; w = ln.surplus.last() {
		if ln.surplus.remove(&w.inSurplus); ln.lane.waiting > w.options.MaxWaiters {
			ln.dismiss(w, cmp.Or(ln.failure, errs.ErrNotAcquired))
		}
	}
}

// proceed moves a line with no attempt on its way to its next state.
func (ln *line) proceed(pause time.Duration) {
	ln.shed()
	switch head := ln.head(); {
	case head == nil:
		ln.end()
	case ln.receive(head):
		ln.proceed(ln.recheck())
	case pause > 0 && !ln.mustIntroduce(head):
		ln.state, ln.askAt = resting, time.Now().Add(pause)
		ln.setTimer()
	default:
		a := ln.begin(head)
		ln.setTimer()
		ln.start(func() { ln.ask(a) })
	}
	if ln.roster != nil {
		ln.roster.flush()
	}
}

// Wake is the store's call to ask again.
func (ln *line) Wake() {
	ln.lane.mu.Lock()
	defer ln.lane.unlock()
	ln.wake()
}

func (ln *line) wake() {
	switch ln.state {
	case resting:
		ln.proceed(0)
	case asking:
		ln.state = recalled
	}
}

func (ln *line) recheck() time.Duration {
	heartbeat := ln.lane.engine.config.Heartbeat
	if head := ln.waiters.first(); head != nil {
		return min(cmp.Or(head.options.Recheck, heartbeat), heartbeat)
	}
	return heartbeat
}

// outageEnds returns when the waiter has borne an outage for long enough, or zero if there is none.
func (ln *line) outageEnds(w *waiter) time.Time {
	since := ln.troubleSince
	if since.IsZero() {
		return since
	}
	if since.Before(w.start) {
		since = w.start
	}
	return since.Add(ln.lane.engine.config.Outage)
}

// setTimer needs a waiter.
func (ln *line) setTimer() {
	at := ln.outageEnds(ln.waiters.first())
	if ln.state == resting {
		at = earlier(ln.askAt, at)
	}
	if ln.timer == nil {
		ln.timer = time.AfterFunc(time.Until(at), ln.ring)
	} else {
		ln.timer.Reset(time.Until(at))
	}
}

func (ln *line) ring() {
	ln.lane.mu.Lock()
	defer ln.lane.unlock()
	now := time.Now()
	for w := range ln.waiters.all() {
		if ends := ln.outageEnds(w); ends.IsZero() || now.Before(ends) {
			break
		}
		ln.dismiss(w, cmp.Or(ln.failure, errs.ErrSilent))
	}
	if ln.state == resting {
		ln.proceed(ln.askAt.Sub(now))
	} else if ln.waiters.len > 0 {
		ln.setTimer()
	}
}

// endIfEmpty leaves a line whose attempt is on its way to end when that returns.
func (ln *line) endIfEmpty() {
	if ln.state == resting && ln.waiters.len == 0 {
		ln.end()
	}
	if ln.roster != nil {
		ln.roster.flush()
	}
}

func (ln *line) end() {
	ln.state = ended
	ln.lane.lines.remove(&ln.inLane)
	if ln.timer != nil {
		ln.timer.Stop()
	}
	ln.vacate(ln.seat)
	ln.seat = nil
	ln.noteTidy()
}

// start runs I/O for the line on a goroutine. work returns with the lane's mutex held.
func (ln *line) start(work func()) {
	started := ln.lane.engine.tasks.start(func() {
		work()
		defer ln.lane.unlock()
		ln.chores--
		ln.noteTidy()
	})
	if started {
		ln.chores++
	}
}

// tidied returns a channel that closes when the line has left nothing in the store, or nil if there is no need to wait.
func (ln *line) tidied() <-chan struct{} {
	ln.lane.mu.Lock()
	defer ln.lane.unlock()
	if ln.tidy == nil && ln.untidy() {
		ln.tidy = make(chan struct{})
	}
	return ln.tidy
}

func (ln *line) untidy() bool { return ln.waiters.len == 0 && ln.chores > 0 }

func (ln *line) noteTidy() {
	if ln.tidy != nil && !ln.untidy() {
		close(ln.tidy)
		ln.tidy = nil
	}
}
