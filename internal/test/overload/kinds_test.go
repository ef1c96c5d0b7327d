package overload

import (
	"testing"

	"github.com/leash/leash"
)

type getter func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker

// kind is a kind of lock, with a kind that it excludes.
type kind struct {
	name       string
	get, rival getter
}

func getLock(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetLock(name, opts...)
}

func getMutex(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetMutex(name, opts...)
}

func getFair(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetLock(name, append(opts, leash.Fair())...)
}

func getFenced(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetLock(name, append(opts, leash.Fenced())...)
}

func getWrite(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetReadWriteLock(name, opts...).WriteLock()
}

func getRead(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetReadWriteLock(name, opts...).ReadLock()
}

func getPermitOf(permits int) getter {
	return func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
		return c.GetSemaphore(name, permits, opts...)
	}
}

func getMulti(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
	return c.GetMultiLock([]string{name, name + "-too"}, opts...)
}

var (
	// inTurns are the kinds that clients take in turns, one holder at a time.
	inTurns = []kind{
		{"lock", getLock, getLock},
		{"mutex", getMutex, getMutex},
		{"fenced", getFenced, getFenced},
		{"write", getWrite, getRead},
		{"semaphore", getPermitOf(1), getPermitOf(1)},
		{"multi", getMulti, getMulti},
	}
	exclusive = append([]kind{{"fair", getFair, getFair}}, inTurns...)
	kinds     = append([]kind{{"read", getRead, getWrite}}, exclusive...)
)

// sideBySide runs test for each kind, on a server of its own.
func sideBySide(t *testing.T, kinds []kind, test func(f *fixture, k kind)) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(standalone(t), k)
		})
	}
}
