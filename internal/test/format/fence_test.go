package format

import (
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func (s *store) nextToken(lock leash.Locker, name string) int64 {
	s.Helper()
	hold := s.Lock(lock)
	token, _ := leash.Token(hold.Context(), name)
	s.OK(hold.Unlock())
	return token
}

func TestClockTokens(t *testing.T) {
	onEachServer(t, func(s *store) {
		since := s.micros()
		token := s.nextToken(s.client.GetLock("stock", leash.Fenced()), "stock")
		Between(s, "the token", token, since, s.micros())
		s.wantKeys("app:leash:fence")
		Between(s, "the counter", s.redis.Int("GET", "app:leash:fence"), token, token)
		s.wantTTL("app:leash:fence", 24*time.Hour)

		s.redis.Do("SET", "app:leash:fence", "9000000000000000")
		Between(s, "the token", s.nextToken(s.client.GetMutex("cart", leash.Fenced()), "cart"), 9000000000000001, 9000000000000001)
		s.wantText("app:leash:fence", "9000000000000001")
	})
}

func TestRedissonTokens(t *testing.T) {
	onEachServer(t, func(s *store) {
		s.redis.Do("SET", "redisson_lock_token:app:{eu}stock", "41")
		Between(s, "the token", s.nextToken(s.client.GetLock("{eu}stock", leash.RedissonTokens()), "{eu}stock"), 42, 42)
		Between(s, "the token", s.nextToken(s.client.GetLock("stock", leash.RedissonTokens()), "stock"), 1, 1)
		s.wantKeys("redisson_lock_token:app:{eu}stock", "redisson_lock_token:{app:stock}")
		s.wantText("redisson_lock_token:{app:stock}", "1")
		Between(s, "the TTL", s.redis.Int("PTTL", "redisson_lock_token:{app:stock}"), -1, -1)
	})
}
