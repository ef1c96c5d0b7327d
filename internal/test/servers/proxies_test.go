package servers

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func enterprise(t *testing.T) (*Fixture, *redistest.Enterprise) {
	t.Parallel()
	e := redistest.StartEnterprise(t)
	return at(t, e.URL()), e
}

func TestEnterpriseNeedsNoOption(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(keys.Slot)
	everythingWorks(f, awkwardNames)
	Between(f, "the number of scripts that spanned slots", e.Refusals(), 0, 4) // the probes of two clients
}

func TestEnterpriseShardedLaterCostsNoHold(t *testing.T) {
	f, e := enterprise(t)
	k := newKeeper(f)
	k.takeEveryKind(awkwardNames)
	k.awaitRenewals()
	e.Shard(keys.Slot)
	k.awaitRenewals()
	Equal(f, e.Refusals() > 0, true) // it had been renewing in batches
	k.handOver()
}

func TestEnterpriseShardedLaterKeepsTokensRising(t *testing.T) {
	f, e := enterprise(t)
	const ahead = 9_000_000_000_000_000 // of the clock, which would hide a counter that starts afresh
	e.Server.Do("SET", "leash:fence", "9000000000000000")
	old := f.Client()
	Equal(f, f.Caller(old, FencedKind, "a").Token(), ahead+1)
	Equal(f, f.Caller(old, FencedKind, "b").Token(), ahead+2)
	Equal(f, f.Caller(old, LockKind, "c}", leash.RedissonTokens()).Token(), 1)

	e.Shard(keys.Slot)
	young := f.Client()
	Equal(f, f.Caller(old, FencedKind, "a").Token(), ahead+3)
	Equal(f, f.Caller(young, FencedKind, "a").Token(), ahead+4)
	Equal(f, f.Caller(old, FencedKind, "a").Token(), ahead+5)
	Equal(f, f.Caller(young, FencedKind, "b").Token(), ahead+3)
	Equal(f, f.Caller(young, LockKind, "c}", leash.RedissonTokens()).Token(), 2)
	Equal(f, f.Caller(old, LockKind, "c}", leash.RedissonTokens()).Token(), 3)

	// The plain counter's own slot meets no CROSSSLOT, so all clients must stay with that counter there.
	neighbour := keys.InSlot("n", keys.Slot("leash:fence"))
	Equal(f, f.Caller(young, FencedKind, neighbour).Token(), e.Server.Int("GET", "leash:fence"))
}

func TestEnterpriseWithFewerSlots(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(func(key string) int { return keys.Slot(key) % 4096 })
	everythingWorks(f, awkwardNames)
}

func TestEnterpriseWithAnotherHashAsksForATag(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(func(key string) int {
		if tag := keys.Tag(key); tag != "" {
			key = tag
		}
		return int(crc32.ChecksumIEEE([]byte(key)) % 4096)
	})
	_, err := f.Client().GetLock("a", leash.Fenced()).Lock(f.Ctx)
	f.Is(err, leash.ErrInvalid)
	f.Mentions(err, "hash tag in the key prefix")
	Equal(f, len(e.Server.Keys()), 0)
	f.Prefix = "{app}:"
	everythingWorks(f, []string{"a", "b"})
}

func envoy(t *testing.T) (*Fixture, *redistest.Envoy) {
	t.Parallel()
	e := redistest.StartEnvoy(t, 2)
	f := at(t, e.URL())
	f.NodeOf = func(key string) *redistest.Node { return e.ShardOf(key).Node }
	return f, e
}

func TestEnvoyNeedsNoOption(t *testing.T) {
	f, _ := envoy(t)
	everythingWorks(f, awkwardNames)
}

func TestEnvoyGainingAShardCostsNoHold(t *testing.T) {
	f, e := envoy(t)
	var names, moving []string
	for i := range 16 {
		name := fmt.Sprint("n", i)
		names = append(names, name)
		if e.ShardOf(name) == e.Shards[1] {
			moving = append(moving, name)
		}
	}
	e.Use(1)
	k := newKeeper(f)
	for _, name := range names {
		k.take(LockKind, name)
	}
	k.awaitRenewals()

	// The keys are in both places while the routes change.
	for _, name := range moving {
		for owner, count := range e.Shards[0].Hash(name) {
			e.Shards[1].Do("HSET", name, owner, count)
		}
	}
	e.Use(2)
	staying := names[slices.IndexFunc(names, func(name string) bool { return !slices.Contains(moving, name) })]
	f.OK(ErrorOf(k.client.GetLock(staying).Status(f.Ctx))) // it runs after the renewals that took the old route
	e.Shards[0].Do(append([]string{"DEL"}, moving...)...)
	k.awaitRenewals()
	k.handOver()
}

func TestEnvoyUpstreamFailureIsAnUnknownOutcome(t *testing.T) {
	f, e := envoy(t)
	c := f.Client()
	e.LoseReplies(1)
	_, err := c.GetAtomicLong("count").IncrementAndGet(f.Ctx)
	f.Is(err, leash.ErrUnknownOutcome)
	Equal(f, errors.Is(err, leash.ErrUnavailable), false)
	Equal(f, e.ShardOf("count").Int("GET", "count"), 1)

	e.LoseReplies(1)
	hold := f.Lock(c.GetLock("n"))
	e.LoseReplies(1)
	f.OK(hold.Unlock())
	Equal(f, e.ShardOf("n").Int("EXISTS", "n"), 0)
}

func TestEnvoyFailedLockLeavesNothing(t *testing.T) {
	f, e := envoy(t)
	lock, shard := f.Client(leash.WithOutageTimeout(LoadLease)).GetLock("n"), e.ShardOf("n")
	f.OK(f.Lock(lock).Unlock()) // so that connecting and loading the scripts take none of the time
	e.LoseReplies(1 << 30)
	before := shard.Calls("hset")
	f.Is(ErrorOf(lock.Lock(f.Ctx)), leash.ErrUnavailable)
	Equal(f, shard.Calls("hset") > before, true)
	f.Eventually("the lock is released", func() bool { return shard.Int("EXISTS", "n") == 0 })
}

func TestEnvoyNoUpstreamHostHasNotRun(t *testing.T) {
	f, e := envoy(t)
	e.RefuseCommands(3)
	count, err := f.Client().GetAtomicLong("count").IncrementAndGet(f.Ctx)
	f.OK(err)
	Equal(f, count, 1)

	e.RefuseCommands(1 << 30)
	f.Is(ErrorOf(f.Client(leash.WithOutageTimeout(LoadLease)).GetAtomicLong("count").IncrementAndGet(f.Ctx)), leash.ErrUnavailable)
}

func TestEnvoyIsNotTakenForAnACL(t *testing.T) {
	f, _ := envoy(t)
	logger, logs := RecordLog()
	waiter := f.Client(logger)
	hold := f.Lock(f.Client().GetLock("n"))
	waiting := f.Caller(waiter, LockKind, "n").Wait()
	warning := onlyWarning(f, logs)
	Equal(f, strings.Contains(warning, "unknown command") && !strings.Contains(warning, "ACL"), true)
	f.HandOver(hold, waiting)
}

func disguisedCluster(t *testing.T, replicasEach int) *Fixture {
	t.Parallel()
	c := redistest.StartCluster(t, 2, replicasEach, "--cluster-node-timeout", "60000")
	return at(t, redistest.Disguise(t, c.Masters()[0]).URL())
}

func TestClusterThatSaysStandalone(t *testing.T) {
	everythingWorks(disguisedCluster(t, 0), awkwardNames)
}

func TestClusterThatSaysStandaloneWithReplicaAck(t *testing.T) {
	f := disguisedCluster(t, 1)
	for _, name := range awkwardNames {
		f.OK(f.Lock(f.Client(leash.WithReplicaAck(1, Patience/3)).GetLock(name)).Unlock())
	}
}

func TestClusterThatSaysStandaloneAndLacksRESP3(t *testing.T) {
	f := disguisedCluster(t, 0)
	f.URL = withoutRESP3(t, strings.TrimPrefix(f.URL, "redis://"), new(atomic.Int32))
	c := f.Client()
	for _, name := range awkwardNames {
		f.OK(f.Lock(c.GetLock(name)).Unlock())
	}
}
