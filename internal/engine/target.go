package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/keys"
)

// Target is a name with its options. The public handles are Targets under other type names. It never changes.
type Target struct {
	engine  *Engine
	name    string
	key     string
	permits int
	options Options
}

// NewTarget does no I/O. What is wrong with its arguments is reported by the first call.
func NewTarget[Option ~func(*Options)](e *Engine, name string, options []Option) *Target {
	t := &Target{engine: e, name: name, key: e.config.Prefix + name}
	t.options.Err = keys.Check(name)
	for _, option := range options {
		if option == nil {
			t.options.Err = errs.Invalid("an option is nil")
		} else if t.options.Err == nil {
			option(&t.options)
		}
	}
	return t
}

// NewCountedTarget is NewTarget for a semaphore.
func NewCountedTarget[Option ~func(*Options)](e *Engine, name string, permits int, options []Option) *Target {
	t := NewTarget(e, name, options)
	if t.permits = permits; permits < 1 || permits > 1<<30 {
		t.options.Err = errs.Invalid("permits must be from 1 to %d, not %d", 1<<30, permits)
	}
	return t
}

// Lock waits for the lock.
func (t *Target) Lock(ctx context.Context, kind *Kind) (*Hold, error) {
	return t.lock(ctx, kind, t.options.neverWaits())
}

// TryLock does not wait for a holder.
func (t *Target) TryLock(ctx context.Context, kind *Kind) (*Hold, error) {
	return t.lock(ctx, kind, true)
}

func (t *Target) lock(ctx context.Context, kind *Kind, noWait bool) (*Hold, error) {
	r := request{Target: t, kind: kind, outer: claimsOf(ctx), start: time.Now(), noWait: noWait}
	r.giveUp = t.options.giveUp(r.start)
	h, err := r.obtain(ctx)
	err = errs.Wrap(kind.Name, t.name, err)
	if t.engine.config.Observer != nil {
		t.engine.config.Observer.Report(ctx, event.Acquire, kind.Name, t.name, r.start, err)
		if h != nil {
			h.announce()
		}
	}
	return h, err
}

func (o *Options) giveUp(start time.Time) time.Time {
	if o.MaxWait == 0 {
		return time.Time{}
	}
	return start.Add(min(o.MaxWait, LongestLease))
}

// request is one call for a Target.
type request struct {
	*Target
	kind   *Kind
	outer  *claim // what the caller's context holds
	start  time.Time
	giveUp time.Time // zero for never
	noWait bool
}

// obtain picks the way in: through a hold in the context, beside an exporter, or as a stranger.
func (r request) obtain(ctx context.Context) (*Hold, error) {
	if err := r.options.check(r.kind); err != nil {
		return nil, err
	}
	switch c := r.outer.find(r.engine, r.key); {
	case c == nil:
	case c.ticket != nil:
		return r.join(ctx, c.ticket)
	default:
		if h, err := r.reenter(ctx, c.hold); !errors.Is(err, errCompete) {
			return h, err
		}
	}
	return r.acquire(ctx, nil)
}

// Lockable is a Target or a Group.
type Lockable interface {
	Lock(context.Context, *Kind) (*Hold, error)
}

// Do runs work under the lock, and unlocks even if work panics.
func Do(ctx context.Context, lock Lockable, kind *Kind, work func(context.Context) error) (err error) {
	if work == nil {
		return fmt.Errorf("leash: do: %w", errs.Invalid("the function is nil"))
	}
	h, err := lock.Lock(ctx, kind)
	if err != nil {
		return err
	}
	defer func() { err = h.conclude(err) }()
	return work(h.Context())
}

// conclude unlocks, and merges the outcome with that of the work.
func (h *Hold) conclude(workErr error) error {
	unlockErr := h.Unlock()
	lost := h.loss()
	if lost == nil && errors.Is(unlockErr, errs.ErrLost) {
		lost = unlockErr
	}
	switch {
	case lost == nil:
		if unlockErr != nil {
			h.engine.config.Log.Warn("leash could not release a lock, which will expire", zap.Error(unlockErr))
		}
		return workErr
	case workErr == nil:
		// The cause stays text: a caller that retries on ErrLost would repeat the work.
		return fmt.Errorf("%w: %v", errs.ErrLostAfterSuccess, lost) //nolint:errorlint
	case errors.Is(workErr, errs.ErrLost), errors.Is(workErr, errs.ErrLostAfterSuccess):
		return workErr
	}
	return fmt.Errorf("%w (%w)", workErr, lost)
}
