package products

import (
	"testing"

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
