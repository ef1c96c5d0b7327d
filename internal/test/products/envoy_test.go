package products

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func envoy(t *testing.T) (*fixture, *redistest.Envoy) {
	t.Parallel()
	e := redistest.StartEnvoy(t, 2)
	return newFixture(t, e.URL()), e
}

func TestEnvoyNeedsNoOption(t *testing.T) {
	f, _ := envoy(t)
	f.everythingWorks(awkwardNames)
}

func TestEnvoyGainingAShardCostsNoHold(t *testing.T) {
	f, e := envoy(t)
	var names, moving []string
	for i := range 16 {
		name := fmt.Sprint("n", i)
		if names = append(names, name); e.ShardOf(name) == e.Shards[1] {
			moving = append(moving, name)
		}
	}
	e.Use(1)
	k, other := f.keeper(), f.client()
	for _, name := range names {
		k.holds[k.lock(k.GetLock(name))] = other.GetLock(name)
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
	f.ok(errorOf(k.GetLock(staying).Status(f.ctx))) // it runs after the renewals that took the old route
	e.Shards[0].Do(append([]string{"DEL"}, moving...)...)
	k.awaitRenewals()
	k.handOver()
}

func TestEnvoyUpstreamFailureIsAnUnknownOutcome(t *testing.T) {
	f, e := envoy(t)
	c := f.client()
	e.LoseReplies(1)
	_, err := c.GetAtomicLong("count").IncrementAndGet(f.ctx)
	f.is(err, leash.ErrUnknownOutcome)
	equal(f, errors.Is(err, leash.ErrUnavailable), false)
	equal(f, e.ShardOf("count").Int("GET", "count"), 1)

	e.LoseReplies(1)
	hold := f.lock(c.GetLock("n"))
	e.LoseReplies(1)
	f.ok(hold.Unlock())
	equal(f, e.ShardOf("n").Int("EXISTS", "n"), 0)
}

func TestEnvoyFailedLockLeavesNothing(t *testing.T) {
	f, e := envoy(t)
	lock, shard := f.client(leash.WithOutageTimeout(shortLease)).GetLock("n"), e.ShardOf("n")
	f.ok(f.lock(lock).Unlock()) // so that connecting and loading the scripts take none of the time
	e.LoseReplies(1 << 30)
	before := shard.Calls("hset")
	f.is(errorOf(lock.Lock(f.ctx)), leash.ErrUnavailable)
	equal(f, shard.Calls("hset") > before, true)
	redistest.Eventually(f, "the lock is released", func() bool { return shard.Int("EXISTS", "n") == 0 })
}

func TestEnvoyNoUpstreamHostHasNotRun(t *testing.T) {
	f, e := envoy(t)
	e.RefuseCommands(3)
	count, err := f.client().GetAtomicLong("count").IncrementAndGet(f.ctx)
	f.ok(err)
	equal(f, count, 1)

	e.RefuseCommands(1 << 30)
	_, err = f.client(leash.WithOutageTimeout(shortLease)).GetAtomicLong("count").IncrementAndGet(f.ctx)
	f.is(err, leash.ErrUnavailable)
}

func TestEnvoyIsNotTakenForAnACL(t *testing.T) {
	f, e := envoy(t)
	waiter, logs := f.watchedClient()
	hold := f.lock(f.client().GetLock("n"))
	done := f.waitFor(e.ShardOf("n").Node, "n", waiter.GetLock("n"))
	warning := f.onlyWarning(logs)
	equal(f, strings.Contains(warning, "unknown command") && !strings.Contains(warning, "ACL"), true)
	f.ok(hold.Unlock())
	f.ok(<-done)
}
