package format

import (
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
)

// readLease caps a reader's lease.
const readLease = 30 * time.Second

func TestReader(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock, wantMessages, since := s.client.GetReadWriteLock("stock").ReadLock(), s.overhear(), s.micros()
		outer := s.Lock(lock)
		inner := s.Must(lock.Lock(outer.Context()))
		reader := s.holder("")
		holdKey := "{app:stock}:" + reader + ":rwlock_timeout:"
		s.wantHash(map[string]string{"mode": "read", reader: "2"})
		s.wantKeys(key, leases, holdKey+"1", holdKey+"2")
		s.wantText(holdKey+"1", "1")
		s.wantDeadline(leases, reader, since, readLease)
		for _, key := range s.redis.Keys() {
			s.wantTTL(key, readLease)
		}

		s.OK(inner.Unlock())
		s.wantKeys(key, leases, holdKey+"1")
		s.OK(outer.Unlock())
		s.wantKeys()
		wantMessages("redisson_rwlock:{app:stock} 0")

		tagged := s.Lock(s.client.GetReadWriteLock("{eu}stock").ReadLock())
		reader = s.ownerIn(s.redis.Strings("HKEYS", "app:{eu}stock"), "")
		s.wantKeys("app:{eu}stock", "app:{eu}stock:leash:leases:0000", "app:{eu}stock:"+reader+":rwlock_timeout:1")
		s.OK(tagged.Unlock())
		wantMessages("redisson_rwlock:app:{eu}stock 0")
	})
}

func TestWriter(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock, wantMessages := s.client.GetReadWriteLock("stock"), s.overhear()
		write := s.Lock(lock.WriteLock())
		writer := s.holder(":write")
		s.wantHash(map[string]string{"mode": "write", writer: "1"})
		s.wantTTL(key, lease)

		again := s.Must(lock.WriteLock().Lock(write.Context()))
		read := s.Must(lock.ReadLock().Lock(again.Context()))
		reader := writer[:len(writer)-len(":write")]
		s.wantHash(map[string]string{"mode": "write", writer: "2", reader: "1"})
		s.wantKeys(key)

		s.OK(errors.Join(again.Unlock(), write.Unlock()))
		s.wantHash(map[string]string{"mode": "write", writer: "1", reader: "1"})
		s.OK(read.Unlock())
		s.wantKeys()
		wantMessages("redisson_rwlock:{app:stock} 1")
	})
}

func TestReaderWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock := s.client.GetReadWriteLock("stock")
		s.redis.Do("HSET", key, "mode", "read", stranger, "1")
		s.redis.Do("PEXPIRE", key, "3600000")
		s.redis.Do("ZADD", leases, s.in(time.Hour), stranger)
		s.OK(s.Must(lock.ReadLock().TryLock(s.Ctx)).Unlock())
		s.wantHash(map[string]string{"mode": "read", stranger: "1"})
		s.wantTTL(key, time.Hour)
		s.Refused(s.Ctx, lock.WriteLock(), leash.ErrNotAcquired)

		s.redis.Do("ZADD", leases, s.in(-time.Second), stranger)
		s.Must(lock.WriteLock().TryLock(s.Ctx))
		s.wantHash(map[string]string{"mode": "write", s.holder(":write"): "1"})
	})
}

// Redisson 3.52 lets the hold keys of a live reader expire.
func TestJavaReaderCountsWithoutHoldKeys(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock := s.client.GetReadWriteLock("stock")
		s.redis.Do("HSET", key, "mode", "read", javaOwner, "1")
		s.redis.Do("PEXPIRE", key, "3600000")
		s.OK(s.Must(lock.ReadLock().TryLock(s.Ctx)).Unlock())
		s.Refused(s.Ctx, lock.WriteLock(), leash.ErrNotAcquired)
		s.wantHash(map[string]string{"mode": "read", javaOwner: "1"})
	})
}

func TestReadWriteQueueWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock, wantMessages := s.client.GetReadWriteLock("stock"), s.overhear()
		hold := s.Lock(lock.WriteLock())
		for _, waiter := range []string{stranger, second, stranger + "1:write", stranger + "2"} {
			s.enqueue(queue, waiter, time.Hour)
		}
		s.OK(hold.Unlock())
		wantMessages("redisson_rwlock:{app:stock} 1", strangerChannel+" "+stranger, strangerChannel+" "+second)

		s.Refused(s.Ctx, lock.ReadLock(), leash.ErrNotAcquired)
		s.redis.Do("ZADD", queue, s.in(-time.Second), "!"+stranger+"1:write")
		s.Must(lock.ReadLock().TryLock(s.Ctx))
	})
}
