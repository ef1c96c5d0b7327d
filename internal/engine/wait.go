package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/wake"
)

// longWait is when waiting behind a holder of the same client starts to look like a mistake.
const longWait = 5 * time.Second

// seeker is what the waiting loop drives: an acquisition, or the wait for a latch.
type seeker interface {
	// ask makes one attempt. It returns neither a refusal nor a failure if the wait is over.
	ask(deadline time.Time) (*refusal, *link.Failure)
	// abandon starts to undo what the attempts left in Redis. The caller holds the Engine's mutex.
	abandon() (done <-chan struct{})
}

// refusal is Redis's "not yet".
type refusal struct {
	retryIn  time.Duration // when the obstacle expires; negative if unknown
	channels []string      // where its end will be announced, besides the client's own channel
}

// waiter is one call in the waiting loop.
type waiter struct {
	request
	ctx    context.Context
	signal wake.Signal
	alone  bool // it neither follows a leader nor has followers

	// Owned by the waiting goroutine.
	failures      int
	stopListening []func()

	// Guarded by the Engine's mutex.
	lane     *lane
	timer    *time.Timer
	asked    bool // it has talked to Redis, so it may have a place there
	asking   bool // it awaits an answer, or is about to
	probing  bool // it asks once for itself, without taking a place
	escorted bool // its leader got in, so it may too
	departed bool
	hold     *Hold // its prize
	verdict  error // or its dismissal by another
}

// await is the one waiting loop. It sleeps until there is a reason to ask Redis, and asks.
func (w *waiter) await(s seeker) error {
	e := w.engine
	w.signal = wake.NewSignal()
	if !w.giveUp.IsZero() {
		defer time.AfterFunc(time.Until(w.giveUp), w.signal.Raise).Stop()
	}
	e.mu.Lock()
	e.laneFor(w.key).addWaiter(w)
	if w.turnedAway() {
		w.signal.Raise()
	}
	e.mu.Unlock()

	for {
		select {
		case <-w.signal:
		case <-w.ctx.Done():
		}
		deadline, err := w.prepare()
		if err != nil {
			return w.depart(s, err)
		}
		if deadline.IsZero() {
			continue
		}
		sent := time.Now()
		refused, failure := s.ask(deadline)
		switch {
		case failure != nil:
			err = w.noteFailure(failure, deadline)
		case refused != nil:
			err = w.noteRefusal(refused)
		default:
			w.escortFollowers(sent)
			return w.depart(s, nil)
		}
		if err != nil {
			return w.depart(s, err)
		}
	}
}

var errServed = errors.New("served by a turn")

// prepare returns the deadline for an attempt, or zero if the waiter must sleep on, or why it must leave.
func (w *waiter) prepare() (time.Time, error) {
	ended, now := w.ctx.Err(), time.Now()
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	l := w.lane
	switch {
	case w.hold != nil:
		return time.Time{}, errServed
	case ended != nil:
		return time.Time{}, ended
	case w.turnedAway():
		return time.Time{}, errs.ErrClosed
	case w.verdict != nil:
		return time.Time{}, w.verdict
	case w.outOfTime(now):
		return time.Time{}, l.timedOut()
	case !w.alone && !w.probing && l.leader(w.kind, w.permits) != w:
		return time.Time{}, nil
	}
	w.asked, w.asking = true, true
	if l.silentSince.IsZero() {
		l.silentSince = now
	}
	// An outage that began under an earlier leader counts, from when this waiter came.
	since := l.silentSince
	if since.Before(w.start) {
		since = w.start
	}
	deadline := since.Add(w.engine.link.Outage())
	if !deadline.After(now) {
		return time.Time{}, w.failAll(cmp.Or(l.failure, errSilent))
	}
	return earlier(deadline, w.giveUp), nil
}

func (w *waiter) noteFailure(failure *link.Failure, deadline time.Time) error {
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	l, now := w.lane, time.Now()
	switch {
	case !failure.Passing:
		return failure.Err
	case w.outOfTime(now):
		return l.timedOut() // cut short by MaxWait, which says nothing of Redis
	case !now.Before(deadline):
		return w.failAll(cmp.Or(l.failure, failure.Err))
	}
	l.failure = failure.Err
	l.trim()
	w.failures++
	w.wakeIn(min(link.Backoff(w.failures), deadline.Sub(now)))
	return nil
}

// failAll passes an outage on to the followers, who would only repeat it one by one.
func (w *waiter) failAll(outage error) error {
	if w.inLine(w.kind, w.permits) {
		for _, follower := range w.lane.waiters {
			if follower.inLine(w.kind, w.permits) {
				follower.dismiss(outage)
			}
		}
	}
	return outage
}

func (w *waiter) noteRefusal(refused *refusal) error {
	e, l := w.engine, w.lane
	pause := w.recheck()
	if refused.retryIn >= 0 {
		pause = min(pause, refused.retryIn+time.Millisecond)
	}
	w.failures = 0

	e.mu.Lock()
	w.asking = false
	l.noteAnswer(w.kind)
	sleeps := !w.noWait && !w.probing
	if w.probing {
		w.probing, w.escorted = false, false
		l.waiters = append(remove(l.waiters, w), w)
		w.signal.Raise() // it may be the leader now
	} else if sleeps {
		w.wakeIn(pause)
	}
	l.trim()
	if sleeps && len(l.grants) > 0 && w.kind.Sharing != Counted && w.kind.Sharing != Joined {
		l.grants[0].warnOfSelfWait(w.start)
	}
	e.mu.Unlock()

	if w.noWait {
		return errs.ErrNotAcquired
	}
	if sleeps && w.stopListening == nil {
		for _, channel := range refused.channels {
			w.stopListening = append(w.stopListening, e.hub.Listen(channel, w.signal))
		}
	}
	return nil
}

// warnOfSelfWait logs once for each grant. The caller holds the Engine's mutex.
func (g *grant) warnOfSelfWait(waitingSince time.Time) {
	if g.warned || min(time.Since(waitingSince), time.Since(g.confirmed)) < longWait {
		return
	}
	g.warned = true
	g.engine.spawn(func() {
		g.engine.config.Log.Warn("leash has waited long behind a holder in this process: "+
			"a nested call that is given the outer context, not the innermost hold.Context(), waits on itself",
			zap.String("name", g.name))
	})
}

// escortFollowers lets in, behind a leader that shares, all who were waiting when it asked.
func (w *waiter) escortFollowers(asked time.Time) {
	if w.kind.Sharing != Shared {
		return
	}
	w.engine.mu.Lock()
	defer w.engine.mu.Unlock()
	if !w.inLine(w.kind, w.permits) {
		return
	}
	for _, follower := range w.lane.waiters {
		if follower != w && follower.inLine(w.kind, w.permits) && !follower.start.After(asked) {
			follower.probing, follower.escorted = true, true
			follower.signal.Raise()
		}
	}
}

// depart leaves the lane. A turn that was passed meanwhile wins over err.
func (w *waiter) depart(s seeker, err error) error {
	var undone <-chan struct{}
	w.engine.mu.Lock()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.hold != nil {
		err = nil
	} else if err != nil {
		undone = s.abandon()
	}
	w.lane.removeWaiter(w)
	w.engine.mu.Unlock()

	for _, stop := range w.stopListening {
		stop()
	}
	awaitBriefly(undone)
	return err
}

// awaitBriefly lets a healthy Redis be tidy before a failed call returns, without waiting for a sick one.
func awaitBriefly(done <-chan struct{}) {
	if done != nil {
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (w *waiter) isAsking() bool { return w.asking }

func (w *waiter) inLine(kind *Kind, permits int) bool {
	return !w.alone && !w.probing && w.kind == kind && w.permits == permits
}

// turnedAway lets an importer in during a drain, as it only re-enters.
func (w *waiter) turnedAway() bool {
	phase := w.engine.phase
	return phase >= closed || phase == draining && w.kind.Sharing != Joined
}

func (w *waiter) outOfTime(now time.Time) bool { return !w.giveUp.IsZero() && !now.Before(w.giveUp) }

func (w *waiter) recheck() time.Duration {
	heartbeat := w.engine.config.Heartbeat
	return min(cmp.Or(w.options.Recheck, heartbeat), heartbeat)
}

func (w *waiter) dismiss(verdict error) {
	w.verdict = verdict
	w.signal.Raise()
}

func (w *waiter) wakeIn(pause time.Duration) {
	if w.timer == nil {
		w.timer = time.AfterFunc(pause, w.signal.Raise)
	} else {
		w.timer.Reset(pause)
	}
}
