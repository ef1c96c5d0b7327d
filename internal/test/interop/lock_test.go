//go:build interop

package interop

import (
	"errors"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

const depth = 3

func exclusionAtAnyDepth(s *pair) {
	lock, java := s.Client().GetLock(s.Key), s.java()

	holds := []*leash.Hold{s.Lock(lock)}
	for len(holds) < depth {
		java.want(false, "tryLock", "lock", s.Key)
		holds = append(holds, s.Must(lock.Lock(holds[len(holds)-1].Context())))
	}
	java.wantNotHeld("unlock", "lock", s.Key)
	for _, hold := range holds {
		java.want(true, "isLocked", "lock", s.Key)
		java.want(false, "tryLock", "lock", s.Key)
		s.OK(hold.Unlock())
	}
	java.want(false, "isLocked", "lock", s.Key)

	for range depth {
		java.want(true, "tryLock", "lock", s.Key)
		s.Refused(s.Ctx, lock, leash.ErrNotAcquired)
	}
	for count := depth; count > 0; count-- {
		status, err := lock.Status(s.Ctx)
		if err != nil || !status.Locked || len(status.Holders) != 1 || status.Holders[0].Count != count {
			s.Fatalf("Status gave %+v, %v; want Java at depth %d", status, err, count)
		}
		s.Refused(s.Ctx, lock, leash.ErrNotAcquired)
		java.do("unlock", "lock", s.Key)
	}
	s.wantFree(lock)
}

// Braces change how Redisson names its channels, counters and hold keys.
func awkwardNames(s *pair) {
	for variant, name := range map[string]string{"tagged": "{shop}:stock", "unicode": "库存 é", "prefixed": "app:stock"} {
		s.sub(variant, func(s *pair) {
			s.Key, s.redis = name, s.NodeOf(name)
			client, short := s.Client(), name
			if variant == "prefixed" {
				client, short = s.Client(leash.WithKeyPrefix("app:")), "stock"
			}
			java := s.java()

			hold := s.Lock(client.GetLock(short, leash.RedissonTokens()))
			waiting := s.parkJava(java, lockChannel, "lockAndGetToken", name)
			s.OK(hold.Unlock())
			Equal(s, waiting.wait(), "2")
			java.do("unlock", "fenced", name)

			hold = s.Lock(client.GetReadWriteLock(short).ReadLock())
			java.do("lock", "read", name)
			java.do("unlock", "read", name) // this deletes the lock unless Java finds Go's hold key
			java.want(false, "tryLock", "write", name)
			s.OK(hold.Unlock())
			s.wantGone()
		})
	}
}

func importerKeepsJavaOut(s *pair) {
	outer := s.Lock(s.Client().GetLock(s.Key))
	inner := s.imported(outer)

	s.OK(outer.Unlock())
	s.java().want(false, "tryLock", "lock", s.Key)
	waiting := s.parkJava(s.java(), lockChannel, "lock", "lock", s.Key)
	s.OK(inner.Unlock())
	waiting.wait()
}

// The two sides keep separate queues, so order is not shared. The hash is.
func fairLocksExclude(s *pair) {
	lock, java := s.Client().GetLock(s.Key, leash.Fair()), s.java()
	hold := s.Lock(lock)
	java.want(false, "tryLock", "fair", s.Key)
	s.OK(hold.Unlock())

	java.want(true, "tryLock", "fair", s.Key)
	s.Refused(s.Ctx, lock, leash.ErrNotAcquired)
	java.do("unlock", "fair", s.Key)
	s.wantFree(lock)
}

func goWatchdog(s *pair) {
	hold, java := s.Lock(s.Client(leash.WithLease(shortLease)).GetLock(s.Key)), s.java()
	s.outlast(func() { java.want(false, "tryLock", "lock", s.Key) })
	s.OK(hold.Unlock())
	java.want(true, "tryLock", "lock", s.Key)
}

func javaWatchdog(s *pair) {
	lock, java := s.Client().GetLock(s.Key), s.ownJava(shortLease)
	java.do("lock", "lock", s.Key)
	s.outlast(func() { s.Refused(s.Ctx, lock, leash.ErrNotAcquired) })
	java.do("unlock", "lock", s.Key)
	s.wantFree(lock)
}

// Nothing is published on expiry, so each side must act on the other's TTL.
func fixedLeasesExpire(s *pair) {
	java := s.java()
	java.do("lockFor", "lock", s.Key, 500)
	hold := s.Lock(s.Client().GetLock(s.Key, leash.FixedLease(2*time.Second)))
	java.wantNotHeld("unlock", "lock", s.Key)

	java.do("lock", "lock", s.Key)
	s.IsLost(hold)
	java.want(1, "holdCount", "lock", s.Key)
}

func goForces(s *pair) {
	lock, holder := s.Client().GetLock(s.Key), s.java()
	holder.do("lock", "lock", s.Key)
	holder.do("lock", "lock", s.Key)
	waiting := s.parkJava(s.java(), lockChannel, "lock", "lock", s.Key)

	expect(s, true)(lock.ForceUnlock(s.Ctx))
	waiting.wait()
	holder.wantNotHeld("unlock", "lock", s.Key)
	waiting.do("unlock", "lock", s.Key)
	expect(s, false)(lock.ForceUnlock(s.Ctx))
}

func javaForces(s *pair) {
	lock, java := s.Client(leash.WithLease(shortLease)).GetLock(s.Key), s.java()
	hold := s.Lock(lock)
	java.want(true, "forceUnlock", "lock", s.Key)
	java.want(true, "tryLock", "lock", s.Key)

	s.IsLost(hold)
	java.want(1, "holdCount", "lock", s.Key) // Go's late Unlock has not touched the new owner
}

func oneTokenSeries(s *pair) {
	lock, java := s.Client().GetLock(s.Key, leash.RedissonTokens()), s.java()
	for token := int64(1); token < 30; token += 3 {
		hold := s.Lock(lock)
		inner := s.Must(lock.Lock(hold.Context())) // takes no token
		got, _ := leash.Token(inner.Context(), s.Key)
		Equal(s, got, token)
		java.want("null", "tryLockAndGetToken", s.Key)
		java.want(token, "getToken", s.Key)
		s.OK(errors.Join(inner.Unlock(), hold.Unlock()))

		java.want(token+1, "lockAndGetToken", s.Key)
		java.want(token+2, "lockAndGetToken", s.Key) // Java's re-entry takes one
		s.Refused(s.Ctx, lock, leash.ErrNotAcquired)
		java.do("unlock", "fenced", s.Key)
		java.do("unlock", "fenced", s.Key)
	}
}
