package servers

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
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

func onDragonfly(t *testing.T) *Fixture {
	t.Parallel()
	server := redistest.Start(t)
	return at(t, startRewriter(t, server.Addr, func(command []string) []string {
		if command[0] == "EVAL" {
			command[1] = dragonflyLua + command[1]
		}
		return command
	}), server.Node)
}

func TestDragonflyRenewsAndReleasesAPermit(t *testing.T) {
	f := onDragonfly(t)
	semaphore := f.Client(leash.WithLease(LoadLease)).GetSemaphore("pool", 1)
	hold := f.Lock(semaphore)
	deadline := func() string {
		return f.Redis().Strings("EVAL", "return redis.call('zrange', 'pool', 1, 1, 'withscores')", "0")[1]
	}
	first := deadline()
	f.Eventually("a renewal", func() bool { f.OK(hold.Context().Err()); return deadline() != first })
	f.OK(hold.Unlock())
	Equal(f, len(f.Redis().Keys()), 0)
}

func TestDragonflyKeepsALiveImporter(t *testing.T) {
	f := onDragonfly(t)
	exporter := f.Lock(f.Client().GetLock("stock"))
	f.Exports["stock"] = f.Export(exporter.Context(), "stock")
	importer := f.Caller(f.Client(), ImporterKind, "stock").Lock()
	f.OK(exporter.Unlock())
	f.Caller(f.Client(), LockKind, "stock").IsKeptOut()
	f.OK(importer.Unlock())
}

func TestDragonflyReadersDoWithoutHoldKeys(t *testing.T) {
	f := onDragonfly(t)
	a, b := f.Client().GetReadWriteLock("stock"), f.Client().GetReadWriteLock("stock")
	outer := f.Lock(a.ReadLock())
	inner := f.Must(a.ReadLock().Lock(outer.Context()))
	f.OK(inner.Unlock())
	f.OK(f.Lock(b.ReadLock()).Unlock())
	f.Refused(f.Ctx, b.WriteLock(), leash.ErrNotAcquired)
	f.OK(outer.Unlock())
	Equal(f, len(f.Redis().Keys()), 0)
}

func TestDragonflyHandsOver(t *testing.T) {
	f := onDragonfly(t)
	handOverEveryKind(f, f.Client(), f.Client())
}

func onKvrocks(t *testing.T) *Fixture {
	t.Parallel()
	return Kvrocks.With("", leash.WithLease(Forever)).New(t)
}

// An unlock empties the hash, and Kvrocks goes on giving its TTL.
func TestKvrocksUnlockFreesTheName(t *testing.T) {
	f := onKvrocks(t)
	f.URL += "?protocol=2"
	a, b := f.Client(), f.Client()
	handOverEveryKind(f, a, b)
	f.Caller(b, ReadKind, LockKind.Name).IsFree() // the name that a plain lock has just left
}

// Kvrocks accepts RESP3, and then sends messages as RESP2 does.
func TestKvrocksWakesWaitersWithDefaults(t *testing.T) {
	f := onKvrocks(t)
	a, b := f.Client(), f.Client()
	for _, k := range Kinds(Exclusive) {
		hold, waiting := f.Caller(a, k, k.Name).Lock(), f.Caller(b, k, k.Name).Wait()
		f.AwaitSubscribers(1, f.Redis())
		f.HandOver(hold, waiting)
	}
}

func TestKvrocksRepeatsNoID(t *testing.T) {
	f := onKvrocks(t)
	f.OK(f.Lock(f.Client().GetLock("orders")).Unlock()) // the name is free again, whatever PTTL says
	f.OK(f.Lock(f.Client().GetLock("tickets")).Unlock())
	seen := map[int64]bool{}
	for _, c := range []*leash.Client{f.Client(), f.Client()} {
		ids, err := c.GetIDGenerator("orders").NextN(f.Ctx, 1000)
		f.OK(err)
		counted, err := c.GetIDGenerator("tickets", idgen.Start(1)).NextN(f.Ctx, 1000)
		f.OK(err)
		for _, id := range append(ids, counted...) {
			seen[id] = true
		}
	}
	Equal(f, len(seen), 4000)
}
