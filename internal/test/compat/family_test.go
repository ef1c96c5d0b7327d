package compat

import (
	"testing"

	"github.com/leash/leash"
)

// newerHolds uses a client directly, because the peer must also compile against the first release.
func newerHolds(t *testing.T, s *scene) {
	client, err := leash.Open(s.url, leash.WithLogger(nil))
	check(t, err)
	defer func() { check(t, client.Close()) }()

	for name, options := range map[string][]leash.LockOption{"weighted": {leash.Permits(2)}, "resizable": {leash.Permits(2), leash.Resizable()}} {
		t.Run(name, func(t *testing.T) {
			three := named(t, semaphore(3))
			hold, err := client.GetSemaphore(three.Names[0], 3, options...).Lock(t.Context())
			check(t, err)
			s.old.lock(t, three)
			s.old.wantRefused(t, three)
			larger, err := client.GetSemaphore(three.Names[0], 4, leash.Resizable()).TryLock(t.Context())
			check(t, err)
			waiter := s.queue(t, s.old, three)
			check(t, hold.Unlock())
			waiter.wait()
			check(t, larger.Unlock())
		})
	}
	t.Run("downgraded", func(t *testing.T) {
		write, err := client.GetReadWriteLock(named(t, writer).Names[0]).WriteLock().Lock(t.Context())
		check(t, err)
		waiter := s.queue(t, s.old, named(t, reader))
		read, err := write.Downgrade()
		check(t, err)
		waiter.wait()
		waiter.then("unlock")
		waiter = s.queue(t, s.old, named(t, writer))
		check(t, read.Unlock())
		waiter.wait()
	})
}
