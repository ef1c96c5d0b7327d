package format

import (
	"math"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestWeightedResizableHold(t *testing.T) {
	onEachServer(t, func(s *store) {
		since := s.micros()
		hold := s.Lock(s.client.GetSemaphore("stock", 5, leash.Permits(3), leash.Resizable()))
		members := s.redis.Strings("ZRANGE", key, "0", "-1")
		owner := s.ownerIn(members, "")
		Between(s, "the number of members", int64(len(members)), 4, 4)
		Between(s, "the total", s.score(key, "leash:permits"), -5, -5)
		for _, member := range []string{owner, owner + ".2", owner + ".3"} {
			s.wantDeadline(key, member, since, lease)
			reply := s.redis.Do("ZSCORE", key, member)
			score, _ := reply.AsFloat64()
			Equal(s, math.Mod(score, 1), 0.5)
		}
		s.OK(hold.Unlock())
		s.wantKeys()
	})
}

func TestDowngradedWriter(t *testing.T) {
	onEachServer(t, func(s *store) {
		write, wantMessages := s.Lock(s.client.GetReadWriteLock("stock").WriteLock()), s.overhear()
		writer := s.holder(":write")
		s.Must(write.Downgrade())
		reader := writer[:len(writer)-len(":write")]
		s.wantHash(map[string]string{"mode": "read", reader: "1"})
		s.wantKeys(key, leases, "{app:stock}:"+reader+":rwlock_timeout:1")
		s.wantTTL(key, readLease)
		wantMessages("redisson_rwlock:{app:stock} 1")
	})
}

func TestLatchRecordsItsOpening(t *testing.T) {
	onEachServer(t, func(s *store) {
		latch := s.client.GetCountDownLatch("stock")
		s.redis.Do("SET", key, "1")
		result := Go(func() error { return latch.Wait(s.Ctx) })
		var opening []string
		s.Eventually("the waiter has looked", func() bool {
			opening = s.redis.Strings("KEYS", key+":leash:opened:????")
			return len(opening) == 1
		})
		s.wantText(opening[0], "0")
		since := s.micros()
		s.OK(latch.CountDown(s.Ctx))
		s.OK(<-result)
		Between(s, "the opening", s.number(s.redis.Text("GET", opening[0])), since, s.micros())
		Between(s, "its TTL", s.redis.Int("PTTL", opening[0]), 1, (3 * time.Second).Milliseconds())
	})
}
