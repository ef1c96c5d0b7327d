package products

import (
	"strconv"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// exclusiveKinds get a lock of each layout.
var exclusiveKinds = map[string]func(c *leash.Client, name string) leash.Locker{
	"lock":      func(c *leash.Client, name string) leash.Locker { return c.GetLock(name) },
	"mutex":     func(c *leash.Client, name string) leash.Locker { return c.GetMutex(name) },
	"write":     func(c *leash.Client, name string) leash.Locker { return c.GetReadWriteLock(name).WriteLock() },
	"semaphore": func(c *leash.Client, name string) leash.Locker { return c.GetSemaphore(name, 1) },
}

// waitFor has a caller take and release the lock on another goroutine, and returns once it stands in the queue.
func (f *fixture) waitFor(redis *redistest.Node, name string, l leash.Locker) <-chan error {
	f.Helper()
	done := make(chan error, 1)
	go func() {
		hold, err := l.Lock(f.ctx)
		if err == nil {
			err = hold.Unlock()
		}
		done <- err
	}()
	redistest.Eventually(f, "a waiter", func() bool { return len(done) > 0 || redis.Int("EXISTS", keys.Queue(name)) == 1 })
	return done
}

// handOver passes the lock from one client to another that waits for it.
func (f *fixture) handOver(redis *redistest.Node, name string, holder, waiter leash.Locker) {
	f.Helper()
	hold := f.lock(holder)
	done := f.waitFor(redis, name, waiter)
	f.ok(hold.Unlock())
	f.ok(<-done)
}

// awaitListeners waits until so many clients have subscribed to their wake-ups.
func (f *fixture) awaitListeners(clients int, nodes ...*redistest.Node) {
	f.Helper()
	redistest.Eventually(f, "the subscriptions", func() bool {
		found := 0
		for _, node := range nodes {
			found += len(node.Strings("PUBSUB", "CHANNELS", keys.WakePrefix("")+"*"))
		}
		return found == clients
	})
}

// enqueueStranger gives the first place in a queue to a waiter that never asks.
func enqueueStranger(redis *redistest.Node, name string) {
	const stranger = "00000000-0000-4000-8000-000000000000:other#1"
	redis.Do("ZADD", keys.Queue(name), "-1", stranger, strconv.FormatInt(time.Now().Add(forever).UnixMilli(), 10), "!"+stranger)
}
