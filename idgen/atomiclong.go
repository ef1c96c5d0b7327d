package idgen

import (
	"context"
	"time"

	"github.com/leash/leash/internal/sequence"
)

// AtomicLong is an int64 in Redis, 0 while absent. It can share its name with Redisson's RAtomicLong.
//
// Each call is one atomic step. A write is never sent twice: if its reply is lost, it fails with
// leash.ErrUnknownOutcome. A key that holds no int64 is leash.ErrInvalid, and is left alone.
//
// It may have a TTL, which adding and CompareAndSet keep.
type AtomicLong sequence.AtomicLong

// Get returns the value.
func (a *AtomicLong) Get(ctx context.Context) (int64, error) {
	return (*sequence.AtomicLong)(a).Get(ctx)
}

// Set replaces the value, and drops its TTL.
func (a *AtomicLong) Set(ctx context.Context, value int64) error {
	_, err := a.GetAndSet(ctx, value)
	return err
}

// GetAndSet replaces the value, drops its TTL, and returns the old value.
func (a *AtomicLong) GetAndSet(ctx context.Context, value int64) (int64, error) {
	return (*sequence.AtomicLong)(a).Swap(ctx, value)
}

// AddAndGet adds delta, which may be negative, and returns the new value, or [ErrOverflow].
func (a *AtomicLong) AddAndGet(ctx context.Context, delta int64) (int64, error) {
	return (*sequence.AtomicLong)(a).Add(ctx, delta)
}

// IncrementAndGet adds 1 and returns the new value, or [ErrOverflow].
func (a *AtomicLong) IncrementAndGet(ctx context.Context) (int64, error) { return a.AddAndGet(ctx, 1) }

// GetAndIncrement adds 1 and returns the old value, or [ErrOverflow].
func (a *AtomicLong) GetAndIncrement(ctx context.Context) (int64, error) {
	value, err := a.AddAndGet(ctx, 1)
	if err != nil {
		return 0, err
	}
	return value - 1, nil
}

// CompareAndSet sets the value to value if it is old, and reports whether it did.
func (a *AtomicLong) CompareAndSet(ctx context.Context, old, value int64) (bool, error) {
	return (*sequence.AtomicLong)(a).CompareAndSwap(ctx, old, value)
}

// GetAndDelete deletes the counter, and returns its value.
//
// The counter of a [Generator] or of Redisson's RIdGenerator is leash.ErrInvalid, because its IDs would repeat.
// Looking for their markers takes three more round trips, and misses one that an ACL hides.
func (a *AtomicLong) GetAndDelete(ctx context.Context) (int64, error) {
	return (*sequence.AtomicLong)(a).Delete(ctx)
}

// Expire has Redis delete the counter after ttl, in place of any earlier TTL. It reports false if the counter is absent.
// ttl must be positive, and is rounded up to milliseconds.
//
// It refuses a generator's counter as [AtomicLong.GetAndDelete] does.
func (a *AtomicLong) Expire(ctx context.Context, ttl time.Duration) (bool, error) {
	return (*sequence.AtomicLong)(a).Expire(ctx, ttl)
}
