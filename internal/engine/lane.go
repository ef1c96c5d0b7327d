package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/leash/leash/internal/errs"
)

// suspicious is how long a call may go unanswered before "held" no longer counts as Redis's last word.
const suspicious = 250 * time.Millisecond

var errSilent = fmt.Errorf("%w: no answer in time", errs.ErrUnavailable)

// lane is this client's queue for one key. It exists only while the key is held or awaited,
// and the Engine's mutex guards all of it.
//
// Waiters of one kind line up, and only the first, the leader, talks to Redis.
// A waiter that is alone talks to Redis for itself.
type lane struct {
	engine  *Engine
	key     string
	waiters []*waiter // by arrival
	grants  []*grant
	crowded bool // a waiter came in past its MaxWaiters before the key was known to be held

	// What Redis last said.
	answered    bool
	refused     *Kind
	silentSince time.Time // when the first call since then was sent
	failure     error
}

func (e *Engine) laneFor(key string) *lane {
	l := e.lanes[key]
	if l == nil {
		l = &lane{engine: e, key: key}
		e.lanes[key] = l
	}
	return l
}

func (l *lane) leader(kind *Kind, permits int) *waiter {
	for _, w := range l.waiters {
		if w.inLine(kind, permits) {
			return w
		}
	}
	return nil
}

// blockedLocally reports whether a grant of this client keeps the kind out.
func (l *lane) blockedLocally(kind *Kind) bool {
	return kind.Sharing == Exclusive && slices.ContainsFunc(l.grants, func(g *grant) bool { return g.kind == kind })
}

func (l *lane) addWaiter(w *waiter) {
	w.lane = l
	// Those who can all get in at once line up only when Redis has refused one of them.
	w.probing = w.kind.Sharing == Shared && !w.alone && l.leader(w.kind, w.permits) == nil
	l.waiters = append(l.waiters, w)
	if limit := w.options.MaxWaiters; limit > 0 && len(l.waiters) > limit {
		l.crowded = true
		l.trim()
	}
	if w.alone || w.probing {
		w.signal.Raise()
	} else if l.leader(w.kind, w.permits) == w {
		l.promote(w)
	}
}

// promote lets a new leader ask. Behind a local holder the answer is known, so it only rechecks later.
func (l *lane) promote(w *waiter) {
	if l.blockedLocally(w.kind) {
		w.wakeIn(w.recheck())
	} else {
		w.asking = true
		w.signal.Raise()
	}
}

func (l *lane) removeWaiter(w *waiter) {
	if w.departed {
		return
	}
	w.departed = true
	led := l.leader(w.kind, w.permits) == w
	l.waiters = remove(l.waiters, w)
	if next := l.leader(w.kind, w.permits); led && next != nil {
		l.promote(next)
	}
	if len(l.waiters) == 0 || w.asking && !slices.ContainsFunc(l.waiters, (*waiter).isAsking) {
		l.silentSince, l.failure = time.Time{}, nil // nobody is about to end this silence
	}
	l.trim()
	l.retireIfEmpty()
}

func (l *lane) removeGrant(g *grant) {
	l.grants = remove(l.grants, g)
	l.refused = nil
	if w := l.leader(g.kind, g.permits); w != nil {
		w.signal.Raise()
	}
	l.retireIfEmpty()
}

func (l *lane) retireIfEmpty() {
	if len(l.waiters) == 0 && len(l.grants) == 0 {
		delete(l.engine.lanes, l.key)
		l.engine.noteProgress()
	}
}

func (l *lane) noteAnswer(refused *Kind) {
	l.answered, l.refused, l.silentSince, l.failure = true, refused, time.Time{}, nil
}

// trim turns away those past their MaxWaiters, once it is certain that they would have to wait.
func (l *lane) trim() {
	if !l.crowded {
		return
	}
	l.crowded = false
	ahead := 0
	for _, w := range l.waiters {
		switch limit := w.options.MaxWaiters; {
		case w.noWait || w.verdict != nil || w.hold != nil:
		case limit == 0 || ahead < limit:
			ahead++
		case !w.probing && (l.refused == w.kind || l.failure != nil || l.blockedLocally(w.kind)):
			w.dismiss(cmp.Or(l.failure, errs.ErrNotAcquired))
		default:
			l.crowded = true
		}
	}
}

// timedOut returns the error for a waiter whose time is up. ErrNotAcquired must never stand for an outage.
func (l *lane) timedOut() error {
	switch {
	case l.failure != nil:
		return l.failure
	case !l.answered, !l.silentSince.IsZero() && time.Since(l.silentSince) > suspicious:
		return errSilent
	}
	return errs.ErrNotAcquired
}
