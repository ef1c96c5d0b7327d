// Package handle has the type behind the public handles, such as reentrant.Lock.
// They are this type under other names, so that no constructor has to be exported.
package handle

import (
	"context"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/store"
)

// Handle is a name with its options, in one client. It never changes.
type Handle struct {
	target engine.Target
	redis  *store.Redis
}

// New does no I/O. What is wrong with its arguments is reported by the first call.
func New[Option ~func(*engine.Options)](e *engine.Engine, redis *store.Redis, name string, options []Option) *Handle {
	h := &Handle{redis: redis}
	engine.InitTarget(&h.target, e, name, options)
	return h
}

// Target is for the calls that wait or hold.
func (h *Handle) Target() *engine.Target { return &h.target }

// Link is for a kind's own steps, which do neither.
func (h *Handle) Link() *link.Link { return h.redis.Link() }

// JavaChannel returns where the kind's own steps tell Java, or "" if they must not.
func (h *Handle) JavaChannel(kind *engine.Kind) string {
	return h.redis.JavaChannel(kind.Form.JavaChannel, h.target.Key())
}

// Status returns the state, and refuses a key that is not of the kind's layout.
func (h *Handle) Status(ctx context.Context, kind *engine.Kind) (s store.State, err error) {
	t := &h.target
	if err = t.Check(kind); err == nil {
		s, err = h.redis.Status(ctx, t.Key(), kind.Form.Layout)
	}
	return s, errs.Wrap("status", t.Name(), err)
}

// ForceUnlock deletes the lock, and ends this client's holds of it at once.
func (h *Handle) ForceUnlock(ctx context.Context, kind *engine.Kind) (freed bool, err error) {
	t, sent := &h.target, time.Now()
	if err = t.Check(kind); err == nil {
		freed, err = h.redis.Force(ctx, t.Key(), kind.Form)
	}
	if freed {
		t.NoteFreed(sent)
	}
	return freed, errs.Wrap("force unlock", t.Name(), err)
}
