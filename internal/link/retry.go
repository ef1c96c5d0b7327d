package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/task"
)

// Retry repeats attempt until it succeeds, fails for good, or the deadline is too near.
func (l *Link) Retry(ctx context.Context, deadline time.Time, attempt func() *Failure) *Failure {
	var cause error
	for failures := 1; ; failures++ {
		began := time.Now()
		failure := attempt()
		if failure == nil || !failure.Retryable {
			return failure
		}
		if cause != nil && errors.Is(failure.Err, errs.ErrSilent) && deadline.Sub(began) < silentAfter {
			failure.Err = cause // This attempt had too little time to tell silence from one more refusal.
		}
		cause = failure.Err
		select {
		case <-time.After(min(task.Backoff(failures), time.Until(deadline))):
		case <-ctx.Done():
			return &Failure{Err: ctx.Err()}
		case <-l.life.Done():
			return &Failure{Err: errs.ErrClosed}
		}
		if !time.Now().Before(deadline) {
			return failure
		}
	}
}

// Run sends a call that is safe to run twice, and keeps trying through an outage.
func (l *Link) Run(ctx context.Context, call Call) (reply Reply, err error) {
	deadline := time.Now().Add(l.config.Outage)
	lastStart := deadline
	if call.once {
		// An attempt with no time left for its answer would turn plain refusals into an unknown outcome.
		lastStart = deadline.Add(-min(l.config.Outage/4, time.Second))
	}
	failure := l.Retry(ctx, lastStart, func() (failure *Failure) {
		reply, failure = l.Try(ctx, deadline, call)
		if call.once && failure != nil && failure.MayHaveRun && (!failure.badValue || len(call.Keys) > 1) {
			return &Failure{Err: unknownOutcome(ctx, failure.Err)}
		}
		return failure
	})
	switch {
	case failure != nil:
		return Reply{}, failure.Err
	case reply.Unacknowledged:
		return Reply{}, reply.Shortfall()
	}
	return reply, nil
}

// RunOnce is Run for a call that must not run twice. If the call may have run, its error matches ErrUnknownOutcome.
// A script with one key must meet a wrong type, a bad integer or an overflow before it writes: those stay plain refusals.
func (l *Link) RunOnce(ctx context.Context, call Call) (Reply, error) {
	call.once = true
	return l.Run(ctx, call)
}

// unknownOutcome does not match ErrUnavailable, which invites a retry.
func unknownOutcome(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", errs.ErrUnknownOutcome, ctx.Err())
	}
	return fmt.Errorf("%w: %v", errs.ErrUnknownOutcome, cause) //nolint:errorlint // see above
}

// Ready connects, and keeps trying through an outage. After it, Clustered and Nodes can be trusted.
func (l *Link) Ready(ctx context.Context) error {
	return l.persist(ctx, func(deadline time.Time) *Failure { return l.Connect(ctx, deadline) })
}

// persist is Retry for the length of the outage timeout.
func (l *Link) persist(ctx context.Context, attempt func(deadline time.Time) *Failure) error {
	deadline := time.Now().Add(l.config.Outage)
	if failure := l.Retry(ctx, deadline, func() *Failure { return attempt(deadline) }); failure != nil {
		return failure.Err
	}
	return nil
}
