package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/leash/leash/internal/errs"
)

type waiterState uint8

const (
	waiting   waiterState = iota
	served                // it has its hold, or may pass
	dismissed             // it has its error
)

// waiter is one call that cannot have its answer at once. It stands in a line or in a nest, and sleeps.
// Whoever decides its outcome does so under the lane's mutex, so a grant that races with a timeout goes to exactly one of them.
type waiter struct {
	request
	terms terms

	state     waiterState
	hold      *Hold
	extending <-chan struct{} // after a hand-off, closed once the extension of the lease is on its way
	err       error

	decided chan struct{} // nil until it sleeps

	inQueue, inSurplus link[waiter]
	seat               *seat // a Fair waiter's own
}

// queue is where a waiter stands.
type queue interface {
	// giveUp dismisses a waiter whose time is up.
	giveUp(*waiter)
}

// sleep is the one waiting loop. It returns when the waiter is served or dismissed.
// It is called with the lane's mutex held, and releases it.
func (w *waiter) sleep(l *lane, q queue) {
	if w.state != waiting {
		l.unlock()
		return
	}
	w.decided = make(chan struct{})
	l.unlock()
	var timeUp <-chan time.Time
	if !w.giveUp.IsZero() {
		timer := time.NewTimer(time.Until(w.giveUp))
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-w.decided:
		return
	case <-w.cancelled:
	case <-timeUp:
	}
	l.mu.Lock()
	defer l.unlock()
	if w.state == waiting {
		q.giveUp(w)
	}
}

func (w *waiter) serve(h *Hold) { w.decide(served, h, nil) }

func (w *waiter) dismiss(err error) { w.decide(dismissed, nil, err) }

func (w *waiter) decide(state waiterState, h *Hold, err error) {
	if w.state, w.hold, w.err = state, h, err; w.decided != nil {
		close(w.decided)
	}
}

// timeOut dismisses a waiter whose time is up. timedOut is its error unless its context has ended.
func (w *waiter) timeOut(timedOut error) {
	if isClosed(w.cancelled) {
		timedOut = keptError{cause: causeOf(timedOut)}
	}
	w.dismiss(timedOut)
}

// outcome reads the context's error, which is users' code and so must wait until the mutex is released.
func (w *waiter) outcome() (*Hold, error) {
	if kept, ok := w.err.(keptError); ok { //nolint:errorlint // it is never wrapped
		kept.error = cmp.Or(w.ctx.Err(), context.Canceled)
		return nil, kept
	}
	return w.hold, w.err
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// compete seeks a grant of its own.
func (r request) compete() (*Hold, error) {
	return r.competeOn(r.options.terms(r.kind, r.engine.config.Lease))
}

func (r request) competeOn(t terms) (*Hold, error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	e, key := r.engine, r.lineKey()
	w := &waiter{request: r, terms: t}
	l := e.lockLane(r.key)
	if e.turnsAway(key) {
		l.unlock()
		return nil, errs.ErrClosed
	}
	ln := l.findLine(key)
	if ln == nil {
		ln = l.openLine(key)
	}
	ln.admit(w)
	w.sleep(l, ln)
	if w.state == dismissed {
		w.awaitTidy(ln.tidied())
	}
	await(w.extending, briefly) // so that a pause of the caller's does not find it with a short lease
	return w.outcome()
}

// briefly is enough for a healthy store, and does not wait out a sick one.
const briefly = 100 * time.Millisecond

// awaitTidy lets the store be tidy before a failed call returns. All its clean-ups together make it only briefly late.
func (r *request) awaitTidy(done <-chan struct{}) {
	patience, end := briefly, r.end()
	if r.noticed != nil && isClosed(r.cancelled) {
		end = earlier(r.noticed(), end)
	}
	if !end.IsZero() {
		patience += min(time.Until(end), 0)
	}
	await(done, patience)
}

func await(done <-chan struct{}, patience time.Duration) {
	if done != nil {
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
}
