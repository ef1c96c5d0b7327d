package products

import (
	"hash/crc32"
	"strings"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func enterprise(t *testing.T) (*fixture, *redistest.Enterprise) {
	t.Parallel()
	e := redistest.StartEnterprise(t)
	return newFixture(t, e.URL()), e
}

func TestEnterpriseNeedsNoOption(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(keys.Slot)
	f.everythingWorks(awkwardNames)
	if refusals := e.Refusals(); refusals > 4 {
		t.Fatalf("%d scripts spanned slots, and the probes of two clients have 4", refusals)
	}
}

func TestEnterpriseShardedLaterCostsNoHold(t *testing.T) {
	f, e := enterprise(t)
	k := f.keeper()
	k.holdEveryKind(f.client(), awkwardNames...)
	k.awaitRenewals()
	e.Shard(keys.Slot)
	k.awaitRenewals()
	equal(f, e.Refusals() > 0, true) // it had been renewing in batches
	k.handOver()
}

func TestEnterpriseShardedLaterKeepsTokensRising(t *testing.T) {
	f, e := enterprise(t)
	const ahead = 9_000_000_000_000_000 // of the clock, which would hide a counter that starts afresh
	e.Server.Do("SET", "leash:fence", "9000000000000000")
	old := f.client()
	equal(f, f.token(old, "a", leash.Fenced()), ahead+1)
	equal(f, f.token(old, "b", leash.Fenced()), ahead+2)
	equal(f, f.token(old, "c}", leash.RedissonTokens()), 1)

	e.Shard(keys.Slot)
	young := f.client()
	equal(f, f.token(old, "a", leash.Fenced()), ahead+3)
	equal(f, f.token(young, "a", leash.Fenced()), ahead+4)
	equal(f, f.token(old, "a", leash.Fenced()), ahead+5)
	equal(f, f.token(young, "b", leash.Fenced()), ahead+3)
	equal(f, f.token(young, "c}", leash.RedissonTokens()), 2)
	equal(f, f.token(old, "c}", leash.RedissonTokens()), 3)

	// The plain counter's own slot meets no CROSSSLOT, so all clients must stay with that counter there.
	neighbour := keys.InSlot("n", keys.Slot("leash:fence"))
	equal(f, f.token(young, neighbour, leash.Fenced()), e.Server.Int("GET", "leash:fence"))
}

func TestEnterpriseWithFewerSlots(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(func(key string) int { return keys.Slot(key) % 4096 })
	f.everythingWorks(awkwardNames)
}

func TestEnterpriseWithAnotherHashAsksForATag(t *testing.T) {
	f, e := enterprise(t)
	e.Shard(func(key string) int {
		if tag := keys.Tag(key); tag != "" {
			key = tag
		}
		return int(crc32.ChecksumIEEE([]byte(key)) % 4096)
	})
	_, err := f.client().GetLock("a", leash.Fenced()).Lock(f.ctx)
	f.is(err, leash.ErrInvalid)
	equal(f, strings.Contains(err.Error(), "hash tag in the key prefix"), true)
	equal(f, len(e.Server.Keys()), 0)
	f.everythingWorks([]string{"a", "b"}, leash.WithKeyPrefix("{app}:"))
}
