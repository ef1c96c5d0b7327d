package products

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// dragonflyLua goes before each script: ZSCORE gives a number, and a key that was not declared is refused.
const dragonflyLua = `
local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local keyless = {time = true, publish = true, spublish = true, pubsub = true}
local function imitate(call, refuse)
  return function(command, key, ...)
    if not key then return call(command) end
    if not keyless[command] and not declared[key] then return refuse({err = 'ERR script tried accessing undeclared key'}) end
    local reply = call(command, key, ...)
    return command == 'zscore' and type(reply) == 'string' and tonumber(reply) or reply
  end
end
local redis = {call = imitate(real.call, error), pcall = imitate(real.pcall, function(e) return e end), error_reply = real.error_reply}
`

func onDragonfly(t *testing.T) (*fixture, *redistest.Node) {
	t.Parallel()
	server := redistest.Start(t)
	return newFixture(t, startRewriter(t, server.Addr, func(command []string) []string {
		if command[0] == "EVAL" {
			command[1] = dragonflyLua + command[1]
		}
		return command
	})), server.Node
}

func TestDragonflyRenewsAndReleasesAPermit(t *testing.T) {
	f, redis := onDragonfly(t)
	semaphore := f.client(leash.WithLease(shortLease)).GetSemaphore("pool", 1)
	hold := f.lock(semaphore)
	deadline := func() string {
		return redis.Strings("EVAL", "return redis.call('zrange', 'pool', 1, 1, 'withscores')", "0")[1]
	}
	first := deadline()
	redistest.Eventually(f, "a renewal", func() bool { f.ok(hold.Context().Err()); return deadline() != first })
	f.ok(hold.Unlock())
	equal(f, len(redis.Keys()), 0)
}

func TestDragonflyKeepsALiveImporter(t *testing.T) {
	f, _ := onDragonfly(t)
	exporter := f.lock(f.client().GetLock("stock"))
	text, err := leash.Export(exporter.Context(), "stock")
	f.ok(err)
	c := f.client()
	ctx, err := c.Import(f.ctx, text)
	f.ok(err)
	importer, err := c.GetLock("stock").Lock(ctx)
	f.ok(err)
	f.ok(exporter.Unlock())
	f.is(errorOf(f.client().GetLock("stock").TryLock(f.ctx)), leash.ErrNotAcquired)
	f.ok(importer.Unlock())
}

func TestDragonflyReadersDoWithoutHoldKeys(t *testing.T) {
	f, redis := onDragonfly(t)
	a, b := f.client().GetReadWriteLock("stock"), f.client().GetReadWriteLock("stock")
	outer := f.lock(a.ReadLock())
	inner, err := a.ReadLock().Lock(outer.Context())
	f.ok(err)
	f.ok(inner.Unlock())
	f.ok(f.lock(b.ReadLock()).Unlock())
	f.is(errorOf(b.WriteLock().TryLock(f.ctx)), leash.ErrNotAcquired)
	f.ok(outer.Unlock())
	equal(f, len(redis.Keys()), 0)
}

func TestDragonflyHandsOver(t *testing.T) {
	f, redis := onDragonfly(t)
	for name, get := range exclusiveKinds {
		f.handOver(redis, name, get(f.client(), name), get(f.client(), name))
	}
}
