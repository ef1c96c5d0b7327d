package format

import (
	"testing"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestWhatAClusterChanges(t *testing.T) {
	t.Parallel()
	f, _ := StartCluster(t, 1, 0)
	s := newStore(f)

	s.Caller(s.client, LockKind, "stock", leash.Fenced()).Token()
	s.Caller(s.client, LockKind, "{eu}stock", leash.Fenced()).Token()
	s.Caller(s.client, LockKind, "stock", leash.RedissonTokens()).Token()
	s.Caller(s.client, LockKind, "a}b", leash.RedissonTokens()).Token()
	s.wantKeys("app:leash:fence:025i", "app:leash:fence:0bj5", "redisson_lock_token:{app:stock}", "app:a}b:leash:token:0der")

	s.NeedsShardedChannels()
	const lockChannel, readWriteChannel = "redisson_lock__channel:{app:stock}", "redisson_rwlock:{app:stock}"
	const latchChannel = "redisson_countdownlatch__channel__{app:stock}"
	wantMessages := s.overhear(lockChannel, readWriteChannel, latchChannel)

	s.OK(s.Lock(s.client.GetLock("stock")).Unlock())
	wantMessages(lockChannel+" 0", "sharded "+lockChannel+" 0")
	s.OK(s.Lock(s.client.GetReadWriteLock("stock").WriteLock()).Unlock())
	wantMessages(readWriteChannel+" 1", "sharded "+readWriteChannel+" 1")
	s.redis.Do("SET", key, "1")
	s.OK(s.client.GetCountDownLatch("stock").CountDown(s.Ctx))
	wantMessages(latchChannel+" 0", "sharded "+latchChannel+" 0", "app:stock:leash:open 0")
}
