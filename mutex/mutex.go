// Package mutex defines what every leash lock offers, and the plain mutex.
//
// Two unrelated holds never have live contexts at once, provided that Redis keeps its data, no
// process is paused past its lease, and nobody forces the lock. A holder is told of a loss before
// its lease can have ended, by its own monotonic clock, which must run at about the rate of Redis's.
// Package leash has the errors that are named here.
package mutex

import (
	"context"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/handle"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

var kind = &engine.Kind{
	Name: "mutex", Sole: true, Nesting: engine.Deadlocks, Turns: true, Fits: engine.OptsOfAnyLock | engine.OptsOfFencing,
	Form: &store.Form{
		Layout:           store.LayoutMutex,
		Acquire:          acquireScript,
		Release:          releaseScript,
		Renew:            scripts.Load("mutex/renew"),
		Keys:             store.WithQueue,
		SideKeysOptional: true,
		Args:             store.FencingArgs,
		Heir:             store.MutexHeir,
	},
}

// Mutex is a lock that is not reentrant: a string key holding a unique token. It excludes, and is excluded by,
// anyone who does SET key token NX PX on the same key. Get one from Client.GetMutex. It is safe for concurrent use.
type Mutex handle.Handle

func (m *Mutex) handle() *handle.Handle { return (*handle.Handle)(m) }
func (m *Mutex) target() *engine.Target { return m.handle().Target() }

// Lock waits for the mutex. If ctx already holds it, Lock returns ErrWouldDeadlock.
func (m *Mutex) Lock(ctx context.Context) (*Hold, error) {
	h, err := m.target().Lock(ctx, kind)
	return (*Hold)(h), err
}

// TryLock is Lock that returns ErrNotAcquired rather than wait for a holder.
func (m *Mutex) TryLock(ctx context.Context) (*Hold, error) {
	h, err := m.target().TryLock(ctx, kind)
	return (*Hold)(h), err
}

// Do runs work under the mutex, as [Locker] describes.
func (m *Mutex) Do(ctx context.Context, work func(context.Context) error) error {
	return engine.Do(ctx, m.target(), kind, work)
}

// Status says who holds the mutex.
func (m *Mutex) Status(ctx context.Context) (Status, error) {
	s, err := m.handle().Status(ctx, kind)
	return Status{Locked: s.Locked(), TTL: s.TTL, Holders: store.Holders[Holder](s)}, err
}

// ForceUnlock frees the mutex whoever holds it, and reports whether it was held. The holder finds out at its
// next renewal. It is sent once, so it may return ErrUnknownOutcome. A key that is not a mutex is ErrInvalid.
// So is a string that may be the application's own: a number, or anything that does not start with 20 characters of a random token.
func (m *Mutex) ForceUnlock(ctx context.Context) (bool, error) {
	return m.handle().ForceUnlock(ctx, kind)
}

var acquireScript, releaseScript = scripts.LoadCombinable("mutex")
