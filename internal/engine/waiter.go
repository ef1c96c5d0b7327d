package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/leash/leash/internal/list"
	"github.com/leash/leash/internal/task"
)

type waiterState uint8

const (
	waiting   waiterState = iota
	served                // It has its hold, or may go on with none.
	dismissed             // It has its error.
)

// waiter is one call that cannot have its answer at once. It stands in a waitQueue or a nestedQueue, and sleeps.
//
// Its state changes once, under the keyState's mutex, and it leaves its queue at the same moment. So when a grant races
// with the waiter's timeout, whichever takes the mutex first decides. If the timeout wins, the grant goes to the next waiter
// or is released. If the grant wins, the call returns a hold, even though its time is up.
type waiter struct {
	request
	terms terms

	state   waiterState
	hold    *Hold
	err     error
	decided chan struct{} // decided is nil until the waiter sleeps, and closes when its state changes.

	inQueue, inOverLimit list.Node[waiter]
	pending              *pendingOwner // pending is a Fair waiter's own owner, and nil for other waiters.
}

// sleep is the one waiting loop. It returns when the waiter is served or dismissed.
// It is called with the keyState's mutex held, and releases it. giveUp is the method by which its queue dismisses a waiter whose time is up.
func (w *waiter) sleep(k *keyState, giveUp func(*waiter)) {
	if w.state != waiting {
		k.unlock()
		return
	}
	w.decided = make(chan struct{})
	k.unlock()
	var timeUp <-chan time.Time
	if !w.waitUntil.IsZero() {
		timer := time.NewTimer(time.Until(w.waitUntil))
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-w.decided:
		return
	case <-w.cancelled:
	case <-timeUp:
	}
	k.mu.Lock()
	defer k.unlock()
	if w.state == waiting {
		giveUp(w)
	}
}

func (w *waiter) serve(h *Hold) { w.decide(served, h, nil) }

func (w *waiter) dismiss(err error) { w.decide(dismissed, nil, err) }

func (w *waiter) decide(state waiterState, h *Hold, err error) {
	w.state, w.hold, w.err = state, h, err
	if w.decided != nil {
		close(w.decided)
	}
}

// timeOut dismisses a waiter whose time is up. It gets timedOut, unless its context has ended: then timedOut is only the cause.
func (w *waiter) timeOut(timedOut error) {
	if task.IsClosed(w.cancelled) {
		timedOut = contextError{cause: causeOf(timedOut)}
	}
	w.dismiss(timedOut)
}

// outcome fills in the context's error. Reading that runs users' code, so it had to wait until the mutex was released.
func (w *waiter) outcome() (*Hold, error) {
	if ended, ok := w.err.(contextError); ok { //nolint:errorlint // it is never wrapped
		ended.error = cmp.Or(w.ctx.Err(), context.Canceled)
		return nil, ended
	}
	return w.hold, w.err
}
