package products

import (
	"bufio"
	"fmt"
	"net"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// subscribeRaw stays subscribed until the test ends.
func (f *fixture) subscribeRaw(redis *redistest.Node, command, channel string) {
	conn, err := net.Dial("tcp4", redis.Addr)
	f.ok(err)
	f.Cleanup(func() { _ = conn.Close() })
	f.ok(errorOf(fmt.Fprintf(conn, "%s %s\r\n", command, channel)))
	f.ok(errorOf(bufio.NewReader(conn).ReadByte()))
}

// A release that gives Java a head start runs its script again.
func TestOnlyAListenerByNameGetsJavasHeadStart(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		command, channel, rule string
		releases               int64
	}{
		"pattern":       {"PSUBSCRIBE", "*", "+pubsub", 1},
		"Java":          {"SUBSCRIBE", keys.LockChannel("stock"), "+pubsub", 2},
		"NUMSUB denied": {"SUBSCRIBE", keys.LockChannel("stock"), "-pubsub", 2},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			f := newFixture(t, server.URL())
			server.Do("ACL", "SETUSER", "default", test.rule)
			f.subscribeRaw(server.Node, test.command, test.channel)
			hold := f.lock(f.client().GetLock("stock"))
			enqueueStranger(server.Node, "stock")
			f.ok(hold.Unlock())
			redistest.Eventually(f, "the waiter to be called", func() bool { return server.Calls("publish") == 2 })
			equal(f, server.Calls("hexists"), test.releases) // each run looks for its owner once
		})
	}
}

func TestWithoutRedisson(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// Redis logs each touch of another key or channel.
	server.Do("ACL", "SETUSER", "app", "on", "nopass", "resetchannels", "~app:*", "&app:*", "+@all")
	f := newFixture(t, "redis://app:any@"+server.Addr)
	c := f.client(leash.WithKeyPrefix("app:"), leash.WithoutRedisson(), leash.WithLease(shortLease))
	other := f.client(leash.WithKeyPrefix("app:"), leash.WithoutRedisson())

	shared := c.GetReadWriteLock("shared")
	outer := f.lock(shared.ReadLock())
	inner, err := shared.ReadLock().Lock(outer.Context())
	f.ok(err)
	f.ok(inner.Unlock())
	redistest.Eventually(f, "a renewal", func() bool { return server.Calls("zadd") > 1 })
	f.ok(f.lock(other.GetReadWriteLock("shared").ReadLock()).Unlock())
	f.is(errorOf(other.GetReadWriteLock("shared").WriteLock().TryLock(f.ctx)), leash.ErrNotAcquired)
	f.ok(outer.Unlock())
	f.lock(shared.WriteLock())
	f.ok(errorOf(shared.ForceUnlock(f.ctx)))

	for name, get := range exclusiveKinds {
		f.handOver(server.Node, "app:"+name, get(c, name), get(other, name))
	}

	f.ok(f.lock(c.GetLock("fair", leash.Fair())).Unlock())

	server.Do("HSET", "app:foreign", "11111111-1111-4111-8111-111111111111:52", "1")
	done := f.waitFor(server.Node, "app:foreign", other.GetLock("foreign"))
	f.ok(errorOf(c.GetLock("foreign").ForceUnlock(f.ctx)))
	f.ok(<-done)

	f.ok(errorOf(c.GetCountDownLatch("gate").TrySetCount(f.ctx, 1)))
	opened := make(chan error, 1)
	go func() { opened <- other.GetCountDownLatch("gate").Wait(f.ctx) }()
	redistest.Eventually(f, "a listener", func() bool { return len(server.Strings("PUBSUB", "CHANNELS", "app:gate*")) > 0 })
	f.ok(c.GetCountDownLatch("gate").CountDown(f.ctx))
	f.ok(<-opened)

	log := server.Do("ACL", "LOG")
	if entries, err := log.ToArray(); err != nil || len(entries) > 0 {
		t.Fatalf("the client reached outside its prefix: %s", log.String())
	}
}
