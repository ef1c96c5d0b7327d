// Package watchdog keeps leases alive, and tells a holder before its lease can have ended.
//
// It knows nothing of locks or Redis. One goroutine schedules every lease and hands those that
// are due, a third of the way through, to a renewal function in one batch. A lease counts from
// when its request was sent, less [Margin], on the local monotonic clock. It is reported lost at
// that moment even while a renewal hangs, and nothing brings it back.
package watchdog

import (
	"container/heap"
	"context"
	"errors"
	"sync"
	"time"
)

// The reasons for which a lease is lost.
var (
	ErrExpired = errors.New("the lease ran out")
	ErrLimit   = errors.New("the time limit was reached")
	ErrGone    = errors.New("it was taken away")
)

// Watchdog schedules leases, each of which carries a value of type T. It is safe for concurrent use.
type Watchdog[T any] struct {
	renew func(context.Context, []Renewal[T])
	lost  func(T, error)

	life       context.Context
	end        context.CancelFunc
	goroutines sync.WaitGroup

	mu       sync.Mutex
	schedule schedule[T]
	alarm    *time.Timer
	alarmAt  time.Time // zero while the alarm is off; never later than the first lease is due
}

// New starts a Watchdog.
//
// Each batch gets a call of renew on a goroutine of its own, with a context that ends when
// no lease in the batch can be saved any more. renew settles each Renewal as its answer arrives.
//
// lost is called once for each lease that ends without Stop, with ErrExpired, ErrLimit or ErrGone.
// Other losses wait for it, so it must be quick.
func New[T any](renew func(context.Context, []Renewal[T]), lost func(T, error)) *Watchdog[T] {
	w := &Watchdog[T]{renew: renew, lost: lost, alarm: time.NewTimer(time.Hour)}
	w.alarm.Stop()
	w.life, w.end = context.WithCancel(context.Background()) //nolint:gosec // Close calls end
	w.goroutines.Go(w.run)
	return w
}

// Watch takes charge of a lease whose request was sent at the given time.
// It returns nil if the lease has already run out, or the Watchdog is closed.
func (w *Watchdog[T]) Watch(value T, sent time.Time, terms Terms) *Lease[T] {
	l := &Lease[T]{watchdog: w, value: value, length: terms.Length}
	if terms.Limit > 0 {
		l.limit = sent.Add(terms.Limit)
	}
	l.extend(sent, terms.Length)
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Until(l.deadline) <= 0 || w.life.Err() != nil {
		return nil
	}
	heap.Push(&w.schedule, l)
	w.wakeBy(l.due)
	return l
}

// Close stops all renewal and reporting, and waits for the calls of renew. It may be repeated.
func (w *Watchdog[T]) Close() {
	w.end()
	w.goroutines.Wait()
}

// wakeBy only ever brings the alarm forward, so a stream of short holds does not touch it.
func (w *Watchdog[T]) wakeBy(due time.Time) {
	if w.alarmAt.IsZero() || due.Before(w.alarmAt) {
		w.alarmAt = due
		w.alarm.Reset(time.Until(due))
	}
}

func (w *Watchdog[T]) run() {
	for {
		select {
		case <-w.life.Done():
			return
		case <-w.alarm.C:
		}
		expired, batch, lastChance := w.collect()
		for _, l := range expired {
			w.lost(l.value, l.expiry())
		}
		if len(batch) > 0 {
			w.goroutines.Go(func() {
				ctx, cancel := context.WithDeadline(w.life, lastChance)
				defer cancel()
				w.renew(ctx, batch)
			})
		}
	}
}

// collect takes what is due, along with the renewals that are nearly due, so that leases fall into step.
func (w *Watchdog[T]) collect() (expired []*Lease[T], batch []Renewal[T], lastChance time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.alarmAt = time.Time{}
	for len(w.schedule) > 0 {
		l := w.schedule[0]
		switch {
		case !now.Before(l.deadline):
			heap.Pop(&w.schedule)
			expired = append(expired, l)
		case l.due.Sub(now) <= l.slack:
			batch = append(batch, Renewal[T]{Value: l.value, Length: l.nextLength(now), lease: l, sent: now})
			if l.deadline.After(lastChance) {
				lastChance = l.deadline
			}
			l.retryIn(now, max(l.length/6, time.Millisecond)) // in case no answer comes
			heap.Fix(&w.schedule, 0)
		default:
			w.wakeBy(l.due)
			return expired, batch, lastChance
		}
	}
	return expired, batch, lastChance
}
