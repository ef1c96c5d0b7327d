package format

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestWhatAClusterChanges(t *testing.T) {
	cluster := redistest.StartCluster(t, 1, 0)
	s := newScene(t, cluster.URL(), cluster.Servers[0].Node)

	s.nextToken(s.client.GetLock("stock", leash.Fenced()), "stock")
	s.nextToken(s.client.GetLock("{eu}stock", leash.Fenced()), "{eu}stock")
	s.nextToken(s.client.GetLock("stock", leash.RedissonTokens()), "stock")
	s.nextToken(s.client.GetLock("a}b", leash.RedissonTokens()), "a}b")
	s.wantKeys("app:leash:fence:025i", "app:leash:fence:0bj5", "redisson_lock_token:{app:stock}", "app:a}b:leash:token:0der")

	if _, err := s.redis.Try("PUBSUB", "SHARDCHANNELS"); err != nil {
		t.Skip("the rest needs sharded channels, which came with Redis 7")
	}
	const lockChannel, readWriteChannel = "redisson_lock__channel:{app:stock}", "redisson_rwlock:{app:stock}"
	const latchChannel = "redisson_countdownlatch__channel__{app:stock}"
	wantMessages := s.overhear(lockChannel, readWriteChannel, latchChannel)

	s.check(s.must(s.client.GetLock("stock").Lock(s.ctx)).Unlock())
	wantMessages(lockChannel+" 0", "sharded "+lockChannel+" 0")
	s.check(s.must(s.client.GetReadWriteLock("stock").WriteLock().Lock(s.ctx)).Unlock())
	wantMessages(readWriteChannel+" 1", "sharded "+readWriteChannel+" 1")
	s.redis.Do("SET", key, "1")
	s.check(s.client.GetCountDownLatch("stock").CountDown(s.ctx))
	wantMessages(latchChannel+" 0", "sharded "+latchChannel+" 0", "app:stock:leash:open 0")
}
