package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

type getter func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker

// kind is a kind of lock, with the names of its scripts.
type kind struct {
	name string
	get  getter
	// rival is what get excludes and is excluded by, if that is not get itself.
	rival                            getter
	acquire, release, renew, recount string
}

func getLock(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetLock(name, opts...)
}

func getMutex(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetMutex(name, opts...)
}

func getRead(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetReadWriteLock(name, opts...).ReadLock()
}

func getWrite(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetReadWriteLock(name, opts...).WriteLock()
}

func getPermit(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetSemaphore(name, 1, opts...)
}

// getMulti keeps both members in one slot, so that one fault hits both.
func getMulti(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetMultiLock([]string{name, keys.InSlot(name+"-too", keys.Slot(name))}, opts...)
}

var (
	lockKind  = kind{"lock", getLock, nil, "lock/acquire", "lock/release", "lock/renew", "lock/recount"}
	mutexKind = kind{"mutex", getMutex, nil, "mutex/acquire", "mutex/release", "mutex/renew", ""}
	readKind  = kind{"read", getRead, getWrite,
		"readwrite/read_acquire", "readwrite/read_release", "readwrite/read_renew", "readwrite/read_recount"}
	writeKind = kind{"write", getWrite, getRead,
		"readwrite/write_acquire", "readwrite/write_release", "readwrite/write_renew", "readwrite/write_recount"}
	semaphoreKind = kind{"semaphore", getPermit, nil, "semaphore/acquire", "semaphore/release", "semaphore/renew", ""}
	importerKind  = kind{"importer", getLock, nil, "joined/acquire", "joined/release", "joined/renew", "lock/recount"}
	multiKind     = kind{"multi", getMulti, nil, "lock/acquire", "lock/release", "lock/renew", "lock/recount"}

	kinds = []kind{lockKind, mutexKind, readKind, writeKind, semaphoreKind, importerKind, multiKind}
)

// forEveryKind runs test side by side, each time on a server of its own.
func forEveryKind(t *testing.T, test func(f *fixture, s *redistest.Server, k kind)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			f, s := standalone(t)
			test(f, s, k)
		})
	}
}

// seat is a lock as one client sees it, with the context that it must be called with.
type seat struct {
	f      *fixture
	ctx    context.Context
	locker leash.Locker
	key    string
	queue  string
}

// seat returns c's way to the lock. Importers of one name share one export, and so take turns.
func (f *fixture) seat(c *leash.Client, k kind, name string, opts ...leash.LockOption) seat {
	f.Helper()
	key := f.prefix + name
	s := seat{f: f, ctx: f.ctx, locker: k.get(c, name, opts...), key: key, queue: keys.Queue(key)}
	if k.name == importerKind.name {
		var err error
		if f.exports[name] == "" {
			f.exports[name], err = leash.Export(f.seat(f.client(), lockKind, name).lock().Context(), name)
			f.ok(err)
		}
		s.ctx, err = c.Import(f.ctx, f.exports[name])
		f.ok(err)
		s.queue = keys.ImportQueue(key, 1)
	}
	return s
}

// rival returns a seat that cannot hold the lock together with one of kind k.
func (f *fixture) rival(c *leash.Client, k kind, name string, opts ...leash.LockOption) seat {
	f.Helper()
	if k.rival != nil {
		k.get = k.rival
	}
	return f.seat(c, k, name, opts...)
}

func (s seat) under(ctx context.Context) seat {
	s.ctx = ctx
	return s
}

func (s seat) cancellable() (seat, context.CancelFunc) {
	ctx, cancel := context.WithCancel(s.ctx)
	return s.under(ctx), cancel
}

func (s seat) within(d time.Duration) seat {
	ctx, cancel := context.WithTimeout(s.ctx, d)
	s.f.Cleanup(cancel)
	return s.under(ctx)
}

type outcome struct {
	hold *leash.Hold
	err  error
}

// begin calls Lock on another goroutine.
func (s seat) begin() <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		hold, err := s.locker.Lock(s.ctx)
		result <- outcome{hold, err}
	}()
	return result
}

func (f *fixture) granted(result <-chan outcome) *leash.Hold {
	f.Helper()
	o := receive(f, result)
	f.ok(o.err)
	return o.hold
}

func (s seat) lock() *leash.Hold {
	s.f.Helper()
	return s.f.granted(s.begin())
}

// passes requires that the lock can be taken and released.
func (s seat) passes() {
	s.f.Helper()
	s.f.ok(s.lock().Unlock())
}

// try returns TryLock's error, and leaves no hold.
func (s seat) try() error {
	hold, err := s.locker.TryLock(s.ctx)
	if err != nil {
		return err
	}
	return hold.Unlock()
}

func (s seat) isFree() {
	s.f.Helper()
	s.f.ok(s.try())
}

func (s seat) isKeptOut() {
	s.f.Helper()
	s.f.is(s.try(), leash.ErrNotAcquired)
}

// wait begins to lock, and returns once the waiter has a place in Redis.
func (s seat) wait() <-chan outcome {
	s.f.Helper()
	result := s.begin()
	s.f.eventually("a waiter in the queue of "+s.key, func() bool {
		return s.f.nodeOf(s.key).Int("EXISTS", s.queue) == 1
	})
	return result
}

func (f *fixture) isLive(h *leash.Hold) {
	f.Helper()
	f.ok(context.Cause(h.Context()))
}

func (f *fixture) isLost(h *leash.Hold) {
	f.Helper()
	receive(f, h.Lost())
	f.is(context.Cause(h.Context()), leash.ErrLost)
	f.is(h.Unlock(), leash.ErrLost)
}

func isAny(err error, wanted ...error) bool {
	for _, want := range wanted {
		if errors.Is(err, want) {
			return true
		}
	}
	return false
}
