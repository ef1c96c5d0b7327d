package products

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

func onKvrocks(t *testing.T, query string) (*fixture, *redistest.Node) {
	t.Parallel()
	server := redistest.StartKvrocks(t)
	return newFixture(t, server.URL()+query), server.Node
}

// An unlock empties the hash, and Kvrocks goes on giving its TTL.
func TestKvrocksUnlockFreesTheName(t *testing.T) {
	f, redis := onKvrocks(t, "?protocol=2")
	a, b := f.client(), f.client()
	for name, get := range exclusiveKinds {
		f.handOver(redis, name, get(a, name), get(b, name))
	}
	f.handOver(redis, "read", a.GetLock("read"), b.GetLock("read"))
	f.ok(errorOf(b.GetReadWriteLock("read").ReadLock().TryLock(f.ctx)))
}

// Kvrocks accepts RESP3, and then sends messages as RESP2 does.
func TestKvrocksWakesWaitersWithDefaults(t *testing.T) {
	f, redis := onKvrocks(t, "")
	a, b := f.client(), f.client()
	for name, get := range exclusiveKinds {
		hold := f.lock(get(a, name))
		done := f.waitFor(redis, name, get(b, name))
		f.awaitListeners(1, redis)
		f.ok(hold.Unlock())
		f.ok(<-done)
	}
}

func TestKvrocksRepeatsNoID(t *testing.T) {
	f, _ := onKvrocks(t, "")
	f.ok(f.lock(f.client().GetLock("orders")).Unlock()) // the name is free again, whatever PTTL says
	f.ok(f.lock(f.client().GetLock("tickets")).Unlock())
	seen := map[int64]bool{}
	for _, c := range []*leash.Client{f.client(), f.client()} {
		ids, err := c.GetIDGenerator("orders").NextN(f.ctx, 1000)
		f.ok(err)
		counted, err := c.GetIDGenerator("tickets", idgen.Start(1)).NextN(f.ctx, 1000)
		f.ok(err)
		for _, id := range append(ids, counted...) {
			seen[id] = true
		}
	}
	equal(f, len(seen), 4000)
}
