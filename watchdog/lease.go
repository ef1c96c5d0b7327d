package watchdog

import (
	"container/heap"
	"time"
)

// Terms describe a lease.
type Terms struct {
	// Length is what the grant and each renewal ask for.
	Length time.Duration
	// Limit, if positive, ends the lease that long after its request was sent, however renewals fare.
	// A Limit of Length less its Margin makes a lease that is never renewed.
	Limit time.Duration
}

// Margin returns how long before the end of a lease its holder is told: a tenth of a short
// lease, and a second plus a hundredth of a long one. It covers clock drift and the time to stop.
func Margin(length time.Duration) time.Duration {
	return min(length/10, time.Second+length/100)
}

// Lease is one lease in a Watchdog's care.
type Lease[T any] struct {
	watchdog *Watchdog[T]
	value    T
	length   time.Duration
	limit    time.Time // zero for none

	// Guarded by the Watchdog's mutex.
	deadline time.Time     // when the holder must be told
	due      time.Time     // the next renewal, or else the deadline
	slack    time.Duration // how long before due the lease may join a batch
	index    int           // in the schedule; -1 once stopped or lost
}

// Deadline returns the time up to which the lease can be trusted.
func (l *Lease[T]) Deadline() time.Time {
	l.watchdog.mu.Lock()
	defer l.watchdog.mu.Unlock()
	return l.deadline
}

// Stop ends renewal. It reports false if the lease was already stopped or lost.
func (l *Lease[T]) Stop() bool {
	l.watchdog.mu.Lock()
	defer l.watchdog.mu.Unlock()
	if l.index < 0 {
		return false
	}
	heap.Remove(&l.watchdog.schedule, l.index)
	return true
}

func (l *Lease[T]) extend(sent time.Time, length time.Duration) {
	l.deadline = sent.Add(length - Margin(l.length))
	l.due, l.slack = sent.Add(l.length/3), l.length/8
	if !l.limit.IsZero() && !l.deadline.Before(l.limit) {
		l.deadline, l.due, l.slack = l.limit, l.limit, 0
	}
}

func (l *Lease[T]) retryIn(now time.Time, pause time.Duration) {
	l.due, l.slack = now.Add(min(pause, l.deadline.Sub(now))), 0
}

// nextLength stops the last renewal short, so that the lease ends one margin after its limit.
func (l *Lease[T]) nextLength(now time.Time) time.Duration {
	if l.limit.IsZero() {
		return l.length
	}
	return min(l.length, l.limit.Sub(now)+Margin(l.length))
}

func (l *Lease[T]) expiry() error {
	if l.deadline.Equal(l.limit) {
		return ErrLimit
	}
	return ErrExpired
}

// Renewal is one request to extend a lease. Settle it with Confirm, Retry or Gone.
// If it stays unsettled for a sixth of the lease, another is made.
type Renewal[T any] struct {
	// Value is what was given to Watch.
	Value T
	// Length is how long the lease must last, at the least, from when the request is served.
	Length time.Duration

	lease *Lease[T]
	sent  time.Time
}

// Confirm records that the lease was extended. It changes nothing once the lease has run out.
func (r Renewal[T]) Confirm() {
	r.reschedule(func(time.Time) { r.lease.extend(r.sent, r.Length) })
}

// Retry records that the request failed, and schedules another.
func (r Renewal[T]) Retry() {
	r.reschedule(func(now time.Time) {
		// Counting from the request keeps a failed batch together.
		pause := min(r.lease.length/20+1, time.Second)
		r.lease.retryIn(r.sent, (now.Sub(r.sent)/pause+1)*pause)
	})
}

// Gone records that the lease no longer exists, and reports its loss on the calling goroutine.
func (r Renewal[T]) Gone() {
	if r.lease.Stop() {
		r.lease.watchdog.lost(r.Value, ErrGone)
	}
}

// reschedule ignores an answer that comes too late, or after that to a later request.
func (r Renewal[T]) reschedule(change func(now time.Time)) {
	l, w := r.lease, r.lease.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	outdated := l.deadline.Equal(l.limit) || !r.sent.Add(r.Length-Margin(l.length)).After(l.deadline)
	if l.index < 0 || !now.Before(l.deadline) || outdated {
		return
	}
	change(now)
	heap.Fix(&w.schedule, l.index)
	w.wakeBy(l.due)
}
