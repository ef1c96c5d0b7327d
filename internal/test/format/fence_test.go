package format

import (
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestClockTokens(t *testing.T) {
	onEachServer(t, func(s *store) {
		since := s.micros()
		token := s.Caller(s.client, LockKind, "stock", leash.Fenced()).Token()
		Between(s, "the token", token, since, s.micros())
		s.wantKeys("app:leash:fence")
		Between(s, "the counter", s.redis.Int("GET", "app:leash:fence"), token, token)
		s.wantTTL("app:leash:fence", 24*time.Hour)

		s.redis.Do("SET", "app:leash:fence", "9000000000000000")
		Equal(s, s.Caller(s.client, KindNamed("mutex"), "cart", leash.Fenced()).Token(), 9000000000000001)
		s.wantText("app:leash:fence", "9000000000000001")
	})
}

func TestRedissonTokens(t *testing.T) {
	onEachServer(t, func(s *store) {
		s.redis.Do("SET", "redisson_lock_token:app:{eu}stock", "41")
		Equal(s, s.Caller(s.client, LockKind, "{eu}stock", leash.RedissonTokens()).Token(), 42)
		Equal(s, s.Caller(s.client, LockKind, "stock", leash.RedissonTokens()).Token(), 1)
		s.wantKeys("redisson_lock_token:app:{eu}stock", "redisson_lock_token:{app:stock}")
		s.wantText("redisson_lock_token:{app:stock}", "1")
		Between(s, "the TTL", s.redis.Int("PTTL", "redisson_lock_token:{app:stock}"), -1, -1)
	})
}
