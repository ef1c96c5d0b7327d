package reentrant

import (
	"context"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/mutex"
)

var readKind = &engine.Kind{
	Name: "read lock", Driver: readDriver{}, Many: true, Nesting: engine.Shares, Fits: engine.OptsOfAnyLock,
	// A Java reader's renewal sets the hash's TTL to this, even if that shortens it.
	LongestLease: 30 * time.Second,
}

var writeKind = &engine.Kind{
	Name: "write lock", Driver: writeDriver{}, OwnerSuffix: ":write", Sole: true, Nesting: engine.TakesTurns, PassesLocally: true,
	Weaker: readKind, Fits: engine.OptsOfAnyLock,
}

// ReadWriteLock admits many readers or one writer, and Redisson's RReadWriteLock can share it.
// Get one from Client.GetReadWriteLock. It is safe for concurrent use.
//
// A waiting writer holds back new readers, but not nested ones, and neither side starves.
// A writer may read, and write again inside that. There is no upgrade: a context that only reads gets
// ErrWouldDeadlock from the write side. The lock stays exclusive until the
// last hold inside a write hold is unlocked, or [mutex.Hold.Downgrade] lets readers in.
type ReadWriteLock engine.Target

func (l *ReadWriteLock) target() *engine.Target { return (*engine.Target)(l) }

// ReadLock returns the shared side.
func (l *ReadWriteLock) ReadLock() mutex.Locker { return side{l.target(), readKind} }

// WriteLock returns the exclusive side.
func (l *ReadWriteLock) WriteLock() mutex.Locker { return side{l.target(), writeKind} }

// Status says who holds either side. A writer's owner ends in ":write".
func (l *ReadWriteLock) Status(ctx context.Context) (mutex.Status, error) {
	return status(l.target().Status(ctx, writeKind))
}

// ForceUnlock frees both sides, as [Lock.ForceUnlock] does.
func (l *ReadWriteLock) ForceUnlock(ctx context.Context) (bool, error) {
	return l.target().ForceUnlock(ctx, writeKind)
}

type side struct {
	target *engine.Target
	kind   *engine.Kind
}

func (s side) Lock(ctx context.Context) (*mutex.Hold, error) {
	return public(s.target.Lock(ctx, s.kind))
}

func (s side) TryLock(ctx context.Context) (*mutex.Hold, error) {
	return public(s.target.TryLock(ctx, s.kind))
}

func (s side) Do(ctx context.Context, work func(context.Context) error) error {
	return engine.Do(ctx, s.target, s.kind, work)
}
