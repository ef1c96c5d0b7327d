// Package semaphore limits how many holders are inside at once.
//
// Each permit is a renewed lease, so the permit of a holder that dies comes back, and no Unlock can
// create one. The limit holds under the conditions that package mutex states. Java's semaphores cannot share it.
package semaphore

import (
	"context"
	"strconv"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/handle"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/mutex"
	"github.com/leash/leash/scripts"
)

var kind = &engine.Kind{
	Name: "semaphore", Many: true, Nesting: engine.Competes,
	Fits: engine.OptsOfAnyLock | engine.OptPermits | engine.OptResizable,
	Form: &store.Form{
		Layout:           store.LayoutSemaphore,
		Acquire:          scripts.Load("semaphore/acquire"),
		Release:          scripts.Load("semaphore/release"),
		Renew:            scripts.Load("semaphore/renew"),
		Keys:             store.WithQueue,
		SideKeysOptional: true,
		Args: func(args []string, o *store.Owner, ask store.Ask) []string {
			resizable := ""
			if ask.Resizable {
				resizable = "resizable"
			}
			waited := ""
			if ask.HeirWaited > 0 {
				waited = strconv.FormatInt(ask.HeirWaited.Microseconds(), 10)
			}
			return append(store.CompanyArgs(args, o, ask), strconv.Itoa(ask.Total), strconv.Itoa(ask.Permits), resizable, ask.WakePrefix, ask.ShardTag, waited)
		},
		Objection: func(_ string, inUse int64, ask store.Ask) error {
			return errs.Invalid("the semaphore is in use with %d permits, not %d: to change the total, give the new callers Resizable", inUse, ask.Total)
		},
	},
}

// Semaphore is a set of permits. Get one from Client.GetSemaphore. It is safe for concurrent use.
type Semaphore handle.Handle

func (s *Semaphore) handle() *handle.Handle { return (*handle.Handle)(s) }
func (s *Semaphore) target() *engine.Target { return s.handle().Target() }

// Lock waits for a permit, or for as many as Permits says. Each call takes more, even inside a hold.
// It returns ErrInvalid while permits are held under another total, unless it or those holders are Resizable.
func (s *Semaphore) Lock(ctx context.Context) (*mutex.Hold, error) {
	h, err := s.target().Lock(ctx, kind)
	return (*mutex.Hold)(h), err
}

// TryLock is Lock that returns ErrNotAcquired rather than wait for a holder.
func (s *Semaphore) TryLock(ctx context.Context) (*mutex.Hold, error) {
	h, err := s.target().TryLock(ctx, kind)
	return (*mutex.Hold)(h), err
}

// Do runs work under a permit, as [mutex.Locker] describes.
func (s *Semaphore) Do(ctx context.Context, work func(context.Context) error) error {
	return engine.Do(ctx, s.target(), kind, work)
}

// Status says who holds permits. Locked means that none is free.
func (s *Semaphore) Status(ctx context.Context) (mutex.Status, error) {
	state, err := s.handle().Status(ctx, kind)
	if options := s.target().Options(); options.Resizable {
		state.Permits = options.Total
	}
	return mutex.Status{Locked: state.Locked(), TTL: state.TTL, Holders: store.Holders[mutex.Holder](state)}, err
}

// ForceUnlock takes back every permit, and reports whether any was held. The holders find out at their
// next renewal. It is sent once, so it may return ErrUnknownOutcome. A key that is not a semaphore is ErrInvalid.
func (s *Semaphore) ForceUnlock(ctx context.Context) (bool, error) {
	return s.handle().ForceUnlock(ctx, kind)
}
