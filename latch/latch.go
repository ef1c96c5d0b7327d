// Package latch lets callers in any process wait until a count reaches zero.
//
// The count has no lease: if a worker dies before it counts down, waiters wait until their contexts end.
// All who wait when it reaches zero go on, even if it is set again at once. If Java makes that last
// countdown, though, a waiter misses a zero that is replaced before it looks.
package latch

import (
	"context"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
)

var kind = &engine.Kind{Name: "latch", Driver: driver{}, Reopens: true}

// Latch is a count, which Redisson's RCountDownLatch can share. An absent count is zero.
// Get one from Client.GetCountDownLatch. It is safe for concurrent use.
type Latch engine.Target

func (l *Latch) target() *engine.Target { return (*engine.Target)(l) }

// TrySetCount sets the count, which must be positive, and reports false if the latch already has one.
// It is sent once, so it may return ErrUnknownOutcome.
func (l *Latch) TrySetCount(ctx context.Context, count int64) (bool, error) {
	if count < 1 {
		return false, errs.Wrap("set latch", l.target().Name(), errs.Invalid("the count must be positive, not %d", count))
	}
	reply, err := l.run(ctx, "set latch", setStep(l.target().Key(), count))
	return err == nil && reply[0] > 0, err
}

// CountDown lowers the count by one, unless it is zero. It is sent once, so it may return ErrUnknownOutcome.
func (l *Latch) CountDown(ctx context.Context) error {
	_, err := l.run(ctx, "count down", countDownStep(l.target().Key()))
	return err
}

// Count returns the count.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	reply, err := l.run(ctx, "read latch", countStep(l.target().Key()))
	if err != nil {
		return 0, err
	}
	return reply[1], nil
}

// run performs a step whose reply starts with -1 if the key is no latch.
func (l *Latch) run(ctx context.Context, op string, step backend.Step) ([]int64, error) {
	reply, err := l.target().Run(ctx, step)
	if err == nil && reply[0] < 0 {
		err = errs.WrongLayout(kind.Driver.Layout())
	}
	return reply, errs.Wrap(op, l.target().Name(), err)
}

// Wait returns when the count is zero.
func (l *Latch) Wait(ctx context.Context) error {
	_, err := l.target().Await(ctx, kind, "")
	return errs.Wrap("wait for latch", l.target().Name(), err)
}
