// Package reentrant holds the locks that can be nested: the plain and fair lock, the read-write lock and the multi-lock.
//
// Each is a Redis hash of owners and counts, in Redisson's layout. A call re-enters when its context comes
// from the lock's innermost hold. Sharing a handle, a client or a plain context gives no rights.
// Package mutex states the promise of exclusion and its conditions.
package reentrant

import (
	"context"
	"fmt"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/handle"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/mutex"
	"github.com/leash/leash/scripts"
)

var recountHash = scripts.Load("lock/recount")

var lockKind = &engine.Kind{
	Name: "lock", Sole: true, Nesting: engine.TakesTurns, Turns: true, Exports: true, Joining: joinedKind,
	Fits: engine.OptsOfAnyLock | engine.OptsOfFencing | engine.OptFair,
	Form: &store.Form{
		Layout:           store.LayoutLock,
		Acquire:          acquireScript,
		Release:          releaseScript,
		Renew:            scripts.Load("lock/renew"),
		Recount:          recountHash,
		Keys:             store.WithQueue,
		SideKeysOptional: true,
		Args:             store.FencingArgs,
		Heir:             store.LockHeir,
		JavaChannel:      keys.LockChannel,
	},
}

// mostDepthsWoken bounds the keys of an importer's release. Importers that wait further out find the lock at their recheck.
const mostDepthsWoken = 16

// joinedKind is how an importer holds the lock: with a field of its own, beside the exporter's.
var joinedKind = &engine.Kind{
	Name: "lock", Nesting: engine.TakesTurns, Exports: true,
	Form: &store.Form{
		Layout:  store.LayoutLock,
		Acquire: scripts.Load("joined/acquire"),
		Release: scripts.Load("joined/release"),
		Renew:   scripts.Load("joined/renew"),
		Recount: recountHash,
		Keys: func(key string, depth int) []string {
			all := []string{key, keys.ImportQueue(key, depth), keys.Leases(key), keys.Queue(key)}
			for outer := depth - 1; outer >= max(1, depth-mostDepthsWoken); outer-- {
				all = append(all, keys.ImportQueue(key, outer))
			}
			return all
		},
		RenewsLeases: true,
		Args: func(args []string, _ *store.Owner, ask store.Ask) []string {
			if ask.Inside {
				return append(args, ask.Detail, "inside")
			}
			return append(args, ask.Detail, "")
		},
		Objection: func(string, int64, store.Ask) error {
			return fmt.Errorf("%w: the exporter no longer holds it", errs.ErrLost)
		},
		JavaChannel: keys.LockChannel,
	},
}

// Lock is a reentrant lock, which Redisson's RLock can share. Get one from Client.GetLock. It is safe for concurrent use.
type Lock handle.Handle

func (l *Lock) handle() *handle.Handle { return (*handle.Handle)(l) }
func (l *Lock) target() *engine.Target { return l.handle().Target() }

// Lock waits for the lock, or re-enters it if ctx comes from its innermost hold.
// A nested hold keeps the outer one's lease and token. Through a lost hold, Lock returns ErrLost.
func (l *Lock) Lock(ctx context.Context) (*mutex.Hold, error) {
	return public(l.target().Lock(ctx, lockKind))
}

// TryLock is Lock that returns ErrNotAcquired rather than wait for a holder.
func (l *Lock) TryLock(ctx context.Context) (*mutex.Hold, error) {
	return public(l.target().TryLock(ctx, lockKind))
}

// Do runs work under the lock, as [mutex.Locker] describes.
func (l *Lock) Do(ctx context.Context, work func(context.Context) error) error {
	return engine.Do(ctx, l.target(), lockKind, work)
}

// Status says who holds the lock.
func (l *Lock) Status(ctx context.Context) (mutex.Status, error) {
	return status(l.handle().Status(ctx, lockKind))
}

// ForceUnlock frees the lock whoever holds it, and reports whether it was held. The holder finds out at its
// next renewal. It is sent once, so it may return ErrUnknownOutcome. A key that is not a lock is ErrInvalid.
func (l *Lock) ForceUnlock(ctx context.Context) (bool, error) {
	return l.handle().ForceUnlock(ctx, lockKind)
}

func public(h *engine.Hold, err error) (*mutex.Hold, error) { return (*mutex.Hold)(h), err }

func status(s store.State, err error) (mutex.Status, error) {
	return mutex.Status{Locked: s.Locked(), TTL: s.TTL, Holders: store.Holders[mutex.Holder](s)}, err
}

var acquireScript, releaseScript = scripts.LoadCombinable("lock")
