//go:build interop

package interop

import (
	"context"
	"errors"
	"time"

	"github.com/leash/leash"
)

const depth = 3

func exclusionAtAnyDepth(s *scene) {
	lock, java := s.client().GetLock(s.name), s.java()

	holds := []*leash.Hold{s.lock(lock)}
	for len(holds) < depth {
		java.want(false, "tryLock", "lock", s.name)
		holds = append(holds, s.nest(lock, holds[len(holds)-1]))
	}
	java.wantNotHeld("unlock", "lock", s.name)
	for _, hold := range holds {
		java.want(true, "isLocked", "lock", s.name)
		java.want(false, "tryLock", "lock", s.name)
		s.check(hold.Unlock())
	}
	java.want(false, "isLocked", "lock", s.name)

	for range depth {
		java.want(true, "tryLock", "lock", s.name)
		s.wantRefused(lock)
	}
	for count := depth; count > 0; count-- {
		status, err := lock.Status(s.ctx)
		if err != nil || !status.Locked || len(status.Holders) != 1 || status.Holders[0].Count != count {
			s.Fatalf("Status gave %+v, %v; want Java at depth %d", status, err, count)
		}
		s.wantRefused(lock)
		java.do("unlock", "lock", s.name)
	}
	s.wantFree(lock)
}

// Braces change how Redisson names its channels, counters and hold keys.
func awkwardNames(s *scene) {
	for variant, name := range map[string]string{"tagged": "{shop}:stock", "unicode": "库存 é", "prefixed": "app:stock"} {
		s.sub(variant, func(s *scene) {
			s.name, s.redis = name, s.masterOf(name)
			client, short := s.client(), name
			if variant == "prefixed" {
				client, short = s.client(leash.WithKeyPrefix("app:")), "stock"
			}
			java := s.java()

			hold := s.lock(client.GetLock(short, leash.RedissonTokens()))
			waiting := s.parkJava(java, lockChannel, "lockAndGetToken", name)
			s.check(hold.Unlock())
			if token := waiting.wait(); token != "2" {
				s.Fatalf("Java's token is %s, want 2", token)
			}
			java.do("unlock", "fenced", name)

			hold = s.lock(client.GetReadWriteLock(short).ReadLock())
			java.do("lock", "read", name)
			java.do("unlock", "read", name) // this deletes the lock unless Java finds Go's hold key
			java.want(false, "tryLock", "write", name)
			s.check(hold.Unlock())
			s.wantGone()
		})
	}
}

func importerKeepsJavaOut(s *scene) {
	outer := s.lock(s.client().GetLock(s.name))
	inner := s.imported(outer)

	s.check(outer.Unlock())
	s.java().want(false, "tryLock", "lock", s.name)
	waiting := s.parkJava(s.java(), lockChannel, "lock", "lock", s.name)
	s.check(inner.Unlock())
	waiting.wait()
}

// The two sides keep separate queues, so order is not shared. The hash is.
func fairLocksExclude(s *scene) {
	lock, java := s.client().GetLock(s.name, leash.Fair()), s.java()
	hold := s.lock(lock)
	java.want(false, "tryLock", "fair", s.name)
	s.check(hold.Unlock())

	java.want(true, "tryLock", "fair", s.name)
	s.wantRefused(lock)
	java.do("unlock", "fair", s.name)
	s.wantFree(lock)
}

func goWatchdog(s *scene) {
	hold, java := s.lock(s.client(leash.WithLease(shortLease)).GetLock(s.name)), s.java()
	s.outlast(func() { java.want(false, "tryLock", "lock", s.name) })
	s.check(hold.Unlock())
	java.want(true, "tryLock", "lock", s.name)
}

func javaWatchdog(s *scene) {
	lock, java := s.client().GetLock(s.name), s.ownJava(shortLease)
	java.do("lock", "lock", s.name)
	s.outlast(func() { s.wantRefused(lock) })
	java.do("unlock", "lock", s.name)
	s.wantFree(lock)
}

// Nothing is published on expiry, so each side must act on the other's TTL.
func fixedLeasesExpire(s *scene) {
	java := s.java()
	java.do("lockFor", "lock", s.name, 500)
	hold := s.lock(s.client().GetLock(s.name, leash.FixedLease(2*time.Second)))
	java.wantNotHeld("unlock", "lock", s.name)

	java.do("lock", "lock", s.name)
	s.wantLost(hold)
	java.want(1, "holdCount", "lock", s.name)
}

func goForces(s *scene) {
	lock, holder := s.client().GetLock(s.name), s.java()
	holder.do("lock", "lock", s.name)
	holder.do("lock", "lock", s.name)
	waiting := s.parkJava(s.java(), lockChannel, "lock", "lock", s.name)

	expect(s, true)(lock.ForceUnlock(s.ctx))
	waiting.wait()
	holder.wantNotHeld("unlock", "lock", s.name)
	waiting.do("unlock", "lock", s.name)
	expect(s, false)(lock.ForceUnlock(s.ctx))
}

func javaForces(s *scene) {
	lock, java := s.client(leash.WithLease(shortLease)).GetLock(s.name), s.java()
	hold := s.lock(lock)
	java.want(true, "forceUnlock", "lock", s.name)
	java.want(true, "tryLock", "lock", s.name)

	s.wantLost(hold)
	java.want(1, "holdCount", "lock", s.name) // Go's late Unlock has not touched the new owner
}

func (s *scene) wantLost(hold *leash.Hold) {
	s.Helper()
	<-hold.Context().Done()
	if cause := context.Cause(hold.Context()); !errors.Is(cause, leash.ErrLost) {
		s.Fatalf("the hold ended with %v, want ErrLost", cause)
	}
	if err := hold.Unlock(); !errors.Is(err, leash.ErrLost) {
		s.Fatalf("Unlock gave %v, want ErrLost", err)
	}
}

func oneTokenSeries(s *scene) {
	lock, java := s.client().GetLock(s.name, leash.RedissonTokens()), s.java()
	for token := int64(1); token < 30; token += 3 {
		hold := s.lock(lock)
		inner := s.nest(lock, hold) // takes no token
		if got, _ := leash.Token(inner.Context(), s.name); got != token {
			s.Fatalf("Go's token is %d, want %d", got, token)
		}
		java.want("null", "tryLockAndGetToken", s.name)
		java.want(token, "getToken", s.name)
		s.check(errors.Join(inner.Unlock(), hold.Unlock()))

		java.want(token+1, "lockAndGetToken", s.name)
		java.want(token+2, "lockAndGetToken", s.name) // Java's re-entry takes one
		s.wantRefused(lock)
		java.do("unlock", "fenced", s.name)
		java.do("unlock", "fenced", s.name)
	}
}
