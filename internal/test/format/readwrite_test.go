package format

import (
	"errors"
	"testing"
	"time"
)

// readLease caps a reader's lease.
const readLease = 30 * time.Second

func TestReader(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock, wantMessages, since := s.client.GetReadWriteLock("stock").ReadLock(), s.overhear(), s.micros()
		outer := s.must(lock.Lock(s.ctx))
		inner := s.must(lock.Lock(outer.Context()))
		reader := s.holder("")
		holdKey := "{app:stock}:" + reader + ":rwlock_timeout:"
		s.wantHash(map[string]string{"mode": "read", reader: "2"})
		s.wantKeys(key, leases, holdKey+"1", holdKey+"2")
		s.wantText(holdKey+"1", "1")
		s.wantDeadline(leases, reader, since, readLease)
		for _, key := range s.redis.Keys() {
			s.wantTTL(key, readLease)
		}

		s.check(inner.Unlock())
		s.wantKeys(key, leases, holdKey+"1")
		s.check(outer.Unlock())
		s.wantKeys()
		wantMessages("redisson_rwlock:{app:stock} 0")

		tagged := s.must(s.client.GetReadWriteLock("{eu}stock").ReadLock().Lock(s.ctx))
		reader = s.ownerIn(s.redis.Strings("HKEYS", "app:{eu}stock"), "")
		s.wantKeys("app:{eu}stock", "app:{eu}stock:leash:leases:0000", "app:{eu}stock:"+reader+":rwlock_timeout:1")
		s.check(tagged.Unlock())
		wantMessages("redisson_rwlock:app:{eu}stock 0")
	})
}

func TestWriter(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock, wantMessages := s.client.GetReadWriteLock("stock"), s.overhear()
		write := s.must(lock.WriteLock().Lock(s.ctx))
		writer := s.holder(":write")
		s.wantHash(map[string]string{"mode": "write", writer: "1"})
		s.wantTTL(key, lease)

		again := s.must(lock.WriteLock().Lock(write.Context()))
		read := s.must(lock.ReadLock().Lock(again.Context()))
		reader := writer[:len(writer)-len(":write")]
		s.wantHash(map[string]string{"mode": "write", writer: "2", reader: "1"})
		s.wantKeys(key)

		s.check(errors.Join(again.Unlock(), write.Unlock()))
		s.wantHash(map[string]string{"mode": "write", writer: "1", reader: "1"})
		s.check(read.Unlock())
		s.wantKeys()
		wantMessages("redisson_rwlock:{app:stock} 1")
	})
}

func TestReaderWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock := s.client.GetReadWriteLock("stock")
		s.redis.Do("HSET", key, "mode", "read", stranger, "1")
		s.redis.Do("PEXPIRE", key, "3600000")
		s.redis.Do("ZADD", leases, s.in(time.Hour), stranger)
		s.check(s.must(lock.ReadLock().TryLock(s.ctx)).Unlock())
		s.wantHash(map[string]string{"mode": "read", stranger: "1"})
		s.wantTTL(key, time.Hour)
		s.wantRefused(lock.WriteLock().TryLock(s.ctx))

		s.redis.Do("ZADD", leases, s.in(-time.Second), stranger)
		s.must(lock.WriteLock().TryLock(s.ctx))
		s.wantHash(map[string]string{"mode": "write", s.holder(":write"): "1"})
	})
}

// Redisson 3.52 lets the hold keys of a live reader expire.
func TestJavaReaderCountsWithoutHoldKeys(t *testing.T) {
	onEachServer(t, func(s *scene) {
		const java = "11111111-1111-4111-8111-111111111111:52"
		lock := s.client.GetReadWriteLock("stock")
		s.redis.Do("HSET", key, "mode", "read", java, "1")
		s.redis.Do("PEXPIRE", key, "3600000")
		s.check(s.must(lock.ReadLock().TryLock(s.ctx)).Unlock())
		s.wantRefused(lock.WriteLock().TryLock(s.ctx))
		s.wantHash(map[string]string{"mode": "read", java: "1"})
	})
}

func TestReadWriteQueueWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock, wantMessages := s.client.GetReadWriteLock("stock"), s.overhear()
		hold := s.must(lock.WriteLock().Lock(s.ctx))
		for _, waiter := range []string{stranger, second, stranger + "1:write", stranger + "2"} {
			s.enqueue(queue, waiter, time.Hour)
		}
		s.check(hold.Unlock())
		wantMessages("redisson_rwlock:{app:stock} 1", strangerChannel+" "+stranger, strangerChannel+" "+second)

		s.wantRefused(lock.ReadLock().TryLock(s.ctx))
		s.redis.Do("ZADD", queue, s.in(-time.Second), "!"+stranger+"1:write")
		s.must(lock.ReadLock().TryLock(s.ctx))
	})
}
