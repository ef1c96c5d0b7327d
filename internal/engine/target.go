package engine

import (
	"context"
	"errors"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/store"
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
	t.options.Err = errs.CheckName(name)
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
	return t.request(ctx, kind, t.options.neverWaits()).announced()
}

// TryLock does not wait for a holder.
func (t *Target) TryLock(ctx context.Context, kind *Kind) (*Hold, error) {
	return t.request(ctx, kind, true).announced()
}

// Options returns the options, which must not be changed.
func (t *Target) Options() *Options { return &t.options }

// Enter waits for a hold or, if the store says that there is nothing left to hold, for its Passage.
func (t *Target) Enter(ctx context.Context, kind *Kind, detail string) (*Hold, store.Passage, error) {
	r := t.request(ctx, kind, t.options.neverWaits())
	var passage store.Passage
	r.detail, r.passage = detail, &passage
	h, err := r.announced()
	return h, passage, err
}

// Await waits for a kind that is passed and never held, such as a latch.
func (t *Target) Await(ctx context.Context, kind *Kind, detail string) (passage store.Passage, err error) {
	if err = t.Check(kind); err == nil {
		r := t.request(ctx, kind, false)
		r.detail, r.passage = detail, &passage
		_, err = r.compete()
		err, _ = bare(err)
	}
	return passage, err
}

// announced is obtain, with the observer told.
func (r request) announced() (*Hold, error) {
	h, err := r.obtain()
	switch {
	case err != nil:
		return nil, r.engine.fail(r.ctx, r.kind.Name, r.kind, r.name, r.start, err)
	case r.engine.config.Observer == nil:
	case h == nil:
		r.engine.config.Observer.Report(r.ctx, event.Result, r.kind.Name, r.name, r.start, nil)
	default:
		h.announce(r.start)
	}
	return h, nil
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
	ctx       context.Context
	cancelled <-chan struct{} // its Done, which can be read under a mutex
	kind      *Kind
	outer     *claim         // what the caller's context holds
	ticket    *ticket        // for an importer
	standsFor *grant         // for a stand-in, the grant of its nested hold
	inside    bool           // that hold has its turn already
	detail    string         // for the store; calls that differ in it wait apart
	passage   *store.Passage // where to put one
	start     time.Time
	giveUp    time.Time // zero for never
	noWait    bool
	// lastChance, unless zero, is when the call lets younger ones pass, as a grant would be of little use to it.
	lastChance time.Time
	// noticed, for a call that may have several clean-ups, returns when the first of them found it cancelled.
	noticed func() time.Time
}

func (t *Target) request(ctx context.Context, kind *Kind, noWait bool) request {
	start := time.Now()
	return request{Target: t, ctx: ctx, cancelled: ctx.Done(), kind: kind, outer: claimsOf(ctx), start: start, giveUp: t.options.giveUp(start), noWait: noWait}
}

// overdue reports whether the call's time is up, though its goroutine may not have run yet.
func (r *request) overdue() bool {
	return isClosed(r.cancelled) || !r.giveUp.IsZero() && time.Until(r.giveUp) <= 0
}

// end returns when the call's time will be up, or zero for never.
func (r *request) end() time.Time {
	if deadline, ok := r.ctx.Deadline(); ok {
		return earlier(deadline, r.giveUp)
	}
	return r.giveUp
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
