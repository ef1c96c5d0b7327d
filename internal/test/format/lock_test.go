package format

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/leash/leash"
)

func TestLock(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock, wantMessages := s.client.GetLock("stock"), s.overhear()
		outer := s.must(lock.Lock(s.ctx))
		owner := s.holder("")
		s.wantKeys(key)
		s.wantHash(map[string]string{owner: "1"})
		s.wantTTL(key, lease)

		inner := s.must(lock.Lock(outer.Context()))
		s.wantHash(map[string]string{owner: "2"})
		s.check(inner.Unlock())
		s.wantHash(map[string]string{owner: "1"})
		wantMessages()

		s.check(outer.Unlock())
		s.wantKeys()
		wantMessages("redisson_lock__channel:{app:stock} 0")

		s.check(s.must(s.client.GetLock("{eu}stock").Lock(s.ctx)).Unlock())
		wantMessages("redisson_lock__channel:app:{eu}stock 0")
	})
}

func TestLockWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *scene) {
		lock, wantMessages := s.client.GetLock("stock"), s.overhear()
		s.redis.Do("HSET", key, stranger, "2")
		s.redis.Do("PEXPIRE", key, "600000")
		s.wantRefused(lock.TryLock(s.ctx))
		s.wantKeys(key)
		status, err := lock.Status(s.ctx)
		if want := []leash.Holder{{Owner: stranger, Label: "old", Count: 2}}; err != nil || !slices.Equal(status.Holders, want) {
			s.Fatalf("Status gave %+v, %v; want the holders %+v", status, err, want)
		}

		s.enqueue(queue, second, time.Hour)
		_, err = lock.ForceUnlock(s.ctx)
		s.check(err)
		s.wantKeys(queue)
		wantMessages("redisson_lock__channel:{app:stock} 0", strangerChannel+" "+second)
	})
}

func TestMultiLockIsItsMembers(t *testing.T) {
	onEachServer(t, func(s *scene) {
		hold := s.must(s.client.GetMultiLock([]string{"stock", "cart"}).Lock(s.ctx))
		s.wantKeys(key, "app:cart")
		s.wantHash(map[string]string{s.holder(""): "1"})
		s.check(hold.Unlock())
		s.wantKeys()
	})
}

func TestMutex(t *testing.T) {
	onEachServer(t, func(s *scene) {
		mutex, wantMessages := s.client.GetMutex("stock"), s.overhear()
		hold := s.must(mutex.Lock(s.ctx))
		s.wantKeys(key)
		s.ownerIn([]string{s.redis.Text("GET", key)}, "")
		s.wantTTL(key, lease)
		s.check(hold.Unlock())
		s.wantKeys()
		wantMessages()

		s.redis.Do("SET", key, "any token", "NX", "PX", "600000")
		s.wantRefused(mutex.TryLock(s.ctx))
		s.redis.Do("PERSIST", key)
		if _, err := mutex.TryLock(s.ctx); !errors.Is(err, leash.ErrInvalid) {
			s.Fatalf("a string without a TTL gave %v, want ErrInvalid", err)
		}
	})
}

func TestSemaphore(t *testing.T) {
	onEachServer(t, func(s *scene) {
		semaphore, since := s.client.GetSemaphore("stock", 2), s.micros()
		hold := s.must(semaphore.Lock(s.ctx))
		s.wantKeys(key)
		s.wantTTL(key, lease)
		s.wantBetween("the number of members", s.redis.Int("ZCARD", key), 2, 2)
		s.wantBetween("the score of leash:permits", s.score(key, "leash:permits"), -2, -2)
		s.wantDeadline(key, s.ownerIn(s.redis.Strings("ZRANGE", key, "0", "-1"), ""), since, lease)
		s.check(hold.Unlock())
		s.wantKeys()

		s.redis.Do("ZADD", key, "-2", "leash:permits", s.in(time.Hour), stranger, s.in(time.Hour), second)
		s.redis.Do("PEXPIRE", key, "3600000")
		s.wantRefused(semaphore.TryLock(s.ctx))
		s.redis.Do("ZADD", key, s.in(-time.Second), second)
		s.check(s.must(semaphore.TryLock(s.ctx)).Unlock())
		s.wantTTL(key, time.Hour)
	})
}

func TestLatch(t *testing.T) {
	onEachServer(t, func(s *scene) {
		latch, wantMessages := s.client.GetCountDownLatch("stock"), s.overhear()
		_, err := latch.TrySetCount(s.ctx, 2)
		s.check(err)
		s.wantKeys(key)
		s.wantText(key, "2")
		s.wantBetween("the TTL", s.redis.Int("PTTL", key), -1, -1)
		wantMessages("redisson_countdownlatch__channel__{app:stock} 1")

		s.check(latch.CountDown(s.ctx))
		s.wantText(key, "1")
		wantMessages()
		s.check(latch.CountDown(s.ctx))
		s.wantKeys()
		wantMessages("redisson_countdownlatch__channel__{app:stock} 0", "app:stock:leash:open 0")

		s.redis.Do("SET", "app:{eu}stock", "1")
		s.check(s.client.GetCountDownLatch("{eu}stock").CountDown(s.ctx))
		wantMessages("redisson_countdownlatch__channel__{app:{eu}stock} 0", "app:{eu}stock:leash:open 0")
	})
}
