package reentrant

import (
	"context"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/mutex"
)

// MultiLock takes several locks, all or none, in any slots. Get one from Client.GetMultiLock. It is safe for concurrent use.
//
// Each member is the lock that GetLock gives for that name. The order of the names and repeats among
// them do not matter. Members that the context already holds are re-entered, and the hold's context
// holds every member. Losing one member loses the hold. The others are then no longer renewed,
// and stay taken until Unlock or the end of their leases, as the work may still be running.
// There may be up to 100,000 names.
type MultiLock engine.MultiTarget

func (m *MultiLock) target() *engine.MultiTarget { return (*engine.MultiTarget)(m) }

// Lock waits for all members.
func (m *MultiLock) Lock(ctx context.Context) (*mutex.Hold, error) {
	return public(m.target().Lock(ctx, lockKind))
}

// TryLock is Lock that returns ErrNotAcquired rather than wait for a holder.
func (m *MultiLock) TryLock(ctx context.Context) (*mutex.Hold, error) {
	return public(m.target().TryLock(ctx, lockKind))
}

// Do runs work under all members, as [mutex.Locker] describes.
func (m *MultiLock) Do(ctx context.Context, work func(context.Context) error) error {
	return engine.Do(ctx, m.target(), lockKind, work)
}
