package engine

import (
	"context"
	"errors"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/keys"
)

// Target is a name with its options. It never changes.
type Target struct {
	engine  *Engine
	name    string
	key     string
	options Options
}

// InitTarget does no I/O. What is wrong with its arguments is reported by the first call.
func InitTarget[Option ~func(*Options)](t *Target, e *Engine, name string, options []Option) {
	t.engine, t.name, t.key = e, name, e.config.Prefix+name
	t.options.Err = keys.Check(name)
	for _, option := range options {
		if option == nil {
			t.options.Err = errs.Invalid("an option is nil")
		} else if t.options.Err == nil {
			option(&t.options)
		}
	}
}

// Name returns the name without the key prefix.
func (t *Target) Name() string { return t.name }

// Key returns the name with the key prefix.
func (t *Target) Key() string { return t.key }

// Check returns what is wrong with the name or the options, for that kind.
func (t *Target) Check(kind *Kind) error { return t.options.check(kind) }

// Lock waits for the lock.
func (t *Target) Lock(ctx context.Context, kind *Kind) (*Hold, error) {
	return t.lock(ctx, kind, t.options.neverWaits())
}

// TryLock does not wait for a holder.
func (t *Target) TryLock(ctx context.Context, kind *Kind) (*Hold, error) {
	return t.lock(ctx, kind, true)
}

// Await waits for a kind that is passed and not held, such as a latch.
func (t *Target) Await(ctx context.Context, kind *Kind) error {
	if err := t.Check(kind); err != nil {
		return err
	}
	_, err := t.request(ctx, kind, false).compete()
	return err
}

func (t *Target) lock(ctx context.Context, kind *Kind, noWait bool) (*Hold, error) {
	r := t.request(ctx, kind, noWait)
	h, err := r.obtain()
	err = errs.Wrap(kind.Name, t.name, err)
	if observer := t.engine.config.Observer; observer != nil && err != nil {
		observer.Report(ctx, event.Acquire, kind.Name, t.name, r.start, err)
	} else if observer != nil {
		h.announce(r.start)
	}
	return h, err
}

// NoteFreed ends this client's holds, because the key was deleted after the given time.
func (t *Target) NoteFreed(after time.Time) {
	l := t.engine.lockLane(t.key)
	defer l.unlock()
	l.loseOlderThan(after)
}

// request is one call for a Target.
type request struct {
	*Target
	ctx    context.Context
	kind   *Kind
	outer  *claim  // what the caller's context holds
	ticket *ticket // for an importer
	start  time.Time
	giveUp time.Time // zero for never
	noWait bool
	// lastChance, unless zero, is when the call lets younger ones pass, as a grant would be of little use to it.
	lastChance time.Time
}

func (t *Target) request(ctx context.Context, kind *Kind, noWait bool) request {
	start := time.Now()
	return request{Target: t, ctx: ctx, kind: kind, outer: claimsOf(ctx), start: start, giveUp: t.options.giveUp(start), noWait: noWait}
}

// obtain picks the way in: through a hold in the context, beside an exporter, or as a stranger.
func (r request) obtain() (*Hold, error) {
	if err := r.Check(r.kind); err != nil {
		return nil, err
	}
	switch c := r.outer.find(r.engine, r.key); {
	case c == nil && r.outer != nil && r.outer.length >= mostClaims:
		return nil, errs.Invalid("the context holds %d locks, which is the limit: take many with GetMultiLock", mostClaims)
	case c == nil:
	case c.ticket != nil:
		return r.join(c.ticket)
	default:
		if h, err := r.reenter(c.hold); !errors.Is(err, errCompete) {
			return h, err
		}
	}
	return r.compete()
}
