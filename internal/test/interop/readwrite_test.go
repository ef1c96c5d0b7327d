//go:build interop

package interop

import (
	"errors"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func readersAndWriters(s *scene) {
	lock, java, other := s.client().GetReadWriteLock(s.name), s.java(), s.java()
	wantReadersOnly := func() {
		s.Helper()
		s.wantRefused(lock.WriteLock())
		other.want(false, "tryLock", "write", s.name)
		other.want(true, "isLocked", "read", s.name)
		other.want(false, "isLocked", "write", s.name)
	}

	// Go reads first, and leaves last.
	outer := s.lock(lock.ReadLock())
	inner := s.nest(lock.ReadLock(), outer)
	java.want(true, "tryLock", "read", s.name)
	wantReadersOnly()
	s.check(inner.Unlock())
	java.do("unlock", "read", s.name)
	wantReadersOnly()
	s.check(outer.Unlock())
	s.wantGone()

	// Java does.
	java.do("lock", "read", s.name)
	java.do("lock", "read", s.name)
	s.wantFree(lock.ReadLock())
	for range 2 {
		wantReadersOnly()
		java.do("unlock", "read", s.name)
	}
	s.wantGone()

	outer = s.lock(lock.WriteLock())
	for _, hold := range []*leash.Hold{s.nest(lock.WriteLock(), outer), outer} {
		java.want(false, "tryLock", "read", s.name)
		java.want(false, "tryLock", "write", s.name)
		java.want(true, "isLocked", "write", s.name)
		java.want(false, "isLocked", "read", s.name)
		s.check(hold.Unlock())
	}

	java.want(true, "tryLock", "write", s.name)
	java.want(true, "tryLock", "write", s.name)
	for range 2 {
		s.wantRefused(lock.ReadLock())
		s.wantRefused(lock.WriteLock())
		java.do("unlock", "write", s.name)
	}
	s.wantFree(lock.WriteLock())
}

func writersThatRead(s *scene) {
	lock, java := s.client().GetReadWriteLock(s.name), s.java()

	// Go stays exclusive until its last hold is gone.
	write := s.lock(lock.WriteLock())
	read := s.nest(lock.ReadLock(), write)
	s.check(write.Unlock())
	java.want(false, "tryLock", "read", s.name)
	s.check(read.Unlock())
	s.wantGone()

	// Java downgrades.
	java.do("lock", "write", s.name)
	java.do("lock", "read", s.name)
	s.wantRefused(lock.ReadLock())
	java.do("unlock", "write", s.name)
	s.wantFree(lock.ReadLock())
	s.wantRefused(lock.WriteLock())
	java.do("unlock", "read", s.name)
	s.wantFree(lock.WriteLock())
}

func readWriteForced(s *scene) {
	for _, kind := range []string{"read", "write"} {
		s.sub(kind, func(s *scene) {
			client, java := s.client(leash.WithLease(shortLease)), s.java()
			java.do("lock", kind, s.name)
			waiting := s.parkJava(s.java(), readWriteChannel, "lock", "write", s.name)
			expect(s, true)(client.GetReadWriteLock(s.name).ForceUnlock(s.ctx))
			waiting.wait()
			java.wantNotHeld("unlock", kind, s.name)
			waiting.do("unlock", "write", s.name)

			hold := s.lock(s.locker(client, kind))
			java.want(true, "forceUnlock", kind, s.name)
			s.wantLost(hold)
			s.wantGone()
		})
	}
}

// Each Java read unlock deletes the lock unless it finds a live hold key, so Go must renew those too.
func goReaderRenews(s *scene) {
	lock, java := s.client(leash.WithLease(shortLease)).GetReadWriteLock(s.name), s.java()
	outer := s.lock(lock.ReadLock())
	inner := s.nest(lock.ReadLock(), outer)
	s.outlast(func() {
		java.want(true, "tryLock", "read", s.name)
		java.do("unlock", "read", s.name)
		java.want(false, "tryLock", "write", s.name)
	})
	s.check(errors.Join(inner.Unlock(), outer.Unlock()))
	java.want(true, "tryLock", "write", s.name)
}

func javaReaderRenews(s *scene) { s.wantJavaReadsOn(s.name) }

// Redisson 3.52 renews the hash of a nested read, but not its hold keys.
func javaRenewsNestedReads(s *scene) { s.wantJavaReadsOn(s.name, s.name) }

// Redisson 3.52 renews the hold keys of only one lock in each batch.
func javaRenewsSeveralReadLocks(s *scene) { s.wantJavaReadsOn("{"+s.name+"}:a", "{"+s.name+"}:b") }

func (s *scene) wantJavaReadsOn(names ...string) {
	s.Helper()
	client, java := s.client(leash.WithLease(shortLease)), s.ownJava(shortLease)
	for _, name := range names {
		java.do("lock", "read", name)
	}
	s.outlast(func() {
		for _, name := range names {
			s.wantFree(client.GetReadWriteLock(name).ReadLock())
			s.wantRefused(client.GetReadWriteLock(name).WriteLock())
		}
	})
	java.do("unlock", "read", names[0])
}

func writersRenew(s *scene) {
	client, java := s.client(leash.WithLease(shortLease)), s.ownJava(shortLease)
	ours, theirs := s.name+":go", s.name+":java"
	hold := s.lock(client.GetReadWriteLock(ours).WriteLock())
	java.do("lock", "write", theirs)
	s.outlast(func() {
		java.want(false, "tryLock", "read", ours)
		s.wantRefused(client.GetReadWriteLock(theirs).ReadLock())
	})
	s.check(hold.Unlock())
	java.do("unlock", "write", theirs)
}

// A dead Go reader neither takes a live Java reader with it nor keeps a Java writer out for good.
func deadGoReader(s *scene) {
	doomed, reader := s.client(leash.WithLease(shortLease)), s.ownJava(shortLease)
	s.lock(doomed.GetReadWriteLock(s.name).ReadLock())
	reader.do("lock", "read", s.name)
	s.check(doomed.Close()) // releases nothing

	writer := s.java()
	s.outlast(func() { writer.want(false, "tryLock", "write", s.name) })
	reader.do("unlock", "read", s.name)
	writer.do("lock", "write", s.name)
	if fields := s.redis.Hash(s.name); len(fields) != 2 || fields["mode"] != "write" {
		s.Fatalf("the lock holds %v, want Java's writer alone", fields)
	}
}

// Each of Go's reads extends the lock, and must not keep a dead reader in it for good.
func deadJavaReaderAmidBriefReads(s *scene) {
	doomed, lock := s.ownJava(shortLease), s.client(leash.WithLease(shortLease)).GetReadWriteLock(s.name).ReadLock()
	doomed.do("lock", "read", s.name)
	writer := s.parkJava(s.java(), readWriteChannel, "lock", "write", s.name)
	doomed.do("shutdown")
	died := time.Now()

	// Once Java's lease has run out, only one more read may meet its reader.
	for late := 0; ; time.Sleep(shortLease / 16) {
		overdue := time.Since(died) > shortLease
		hold, err := lock.TryLock(s.ctx)
		if errors.Is(err, leash.ErrNotAcquired) {
			break
		}
		s.check(err)
		stillThere := len(s.redis.Hash(s.name)) > 2
		s.check(hold.Unlock())
		if overdue && stillThere {
			if late++; late > 1 {
				s.Fatalf("the dead reader is still there after %v", time.Since(died))
			}
		}
	}
	writer.wait()
	s.Logf("the writer got in %v after the death, with a lease of %v", time.Since(died).Round(time.Millisecond), shortLease)
}

// Java's lease ends before Go's, so it leaves no trace in the lock's TTL. Only its hold key tells of it.
func javaReaderOfFixedLease(s *scene) {
	lock, brief, steady := s.client().GetReadWriteLock(s.name), s.java(), s.java()
	brief.do("lockFor", "read", s.name, 1000)
	hold := s.lock(lock.ReadLock())
	steady.do("lockFor", "read", s.name, 25_000)
	time.Sleep(1200 * time.Millisecond)
	s.check(hold.Unlock())
	s.wantRefused(lock.WriteLock())
	steady.do("unlock", "read", s.name)
	s.wantFree(lock.WriteLock())
}

// This is the loss of exclusion of which docs/safety.md warns.
func watchdogBelowTheLease(s *scene) {
	doomed := s.ownJava(time.Second)
	hold := s.lock(s.client().GetReadWriteLock(s.name).ReadLock())
	doomed.do("lock", "read", s.name)
	redistest.Eventually(s.T, "Java's renewal to shorten the lock", func() bool { return s.redis.Int("PTTL", s.name) <= 1000 })
	doomed.do("shutdown")
	s.java().do("lock", "write", s.name)
	s.check(hold.Context().Err())
}

func downgradeAdmitsJavaReaders(s *scene) {
	lock := s.client().GetReadWriteLock(s.name)
	write, java := s.lock(lock.WriteLock()), s.java()
	readers := []call{
		s.parkJava(java, readWriteChannel, "lock", "read", s.name),
		s.parkJava(java.sibling(), readWriteChannel, "lock", "read", s.name),
	}
	read, err := write.Downgrade()
	s.check(err)
	for _, reader := range readers {
		reader.wait()
	}
	java.want(false, "isLocked", "write", s.name)
	for _, reader := range readers {
		reader.do("unlock", "read", s.name) // this deletes the lock unless Java finds Go's hold key
		s.java().want(false, "tryLock", "write", s.name)
	}
	s.check(read.Unlock())
	s.wantGone()
}

func downgradeKeepsJavaWriterOut(s *scene) {
	write := s.lock(s.client(leash.WithLease(shortLease)).GetReadWriteLock(s.name).WriteLock())
	writer, reader := s.parkJava(s.java(), readWriteChannel, "lock", "write", s.name), s.java()
	read, err := write.Downgrade()
	s.check(err)
	s.outlast(func() {
		reader.want(true, "tryLock", "read", s.name)
		reader.do("unlock", "read", s.name)
		if writer.finished() {
			s.Fatal("Java writes while Go reads")
		}
	})
	s.check(read.Unlock())
	writer.wait()
}

// A killed Java reader neither takes a live Go reader with it nor keeps a Go writer out for good.
func killedJavaReader(s *scene) {
	java, client := s.ownJava(shortLease), s.client(leash.WithLease(shortLease))
	java.do("lock", "read", s.name)
	reader := s.lock(client.GetReadWriteLock(s.name).ReadLock())
	s.peer.kill()

	writer := s.client().GetReadWriteLock(s.name).WriteLock()
	for end := time.Now().Add(shortLease * 5 / 4); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		s.wantRefused(writer)
	}
	s.check(reader.Unlock())
	s.check(s.lock(writer).Unlock())
	s.wantGone()
}
