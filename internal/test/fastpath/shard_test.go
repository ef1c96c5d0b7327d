package fastpath

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func shardedCluster(t *testing.T) *redistest.Cluster {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0, "--cluster-node-timeout", "20000")
	if _, err := cluster.Servers[0].Try("PUBSUB", "SHARDCHANNELS"); err != nil {
		t.Skip("sharded channels came with Redis 7")
	}
	return cluster
}

// waitingFor is one way to wait. It puts an obstacle on the name, and returns how to wait for it and how to end it.
type waitingFor func(f *fixture, name string, holder, waiter *leash.Client) (wait, end func() error)

func behind(held, wanted func(*leash.Client, string) leash.Locker) waitingFor {
	return func(f *fixture, name string, holder, waiter *leash.Client) (wait, end func() error) {
		return func() error { return wanted(waiter, name).Do(f.ctx, nothing) }, f.must(held(holder, name).Lock(f.ctx)).Unlock
	}
}

func plain(c *leash.Client, name string) leash.Locker     { return c.GetLock(name) }
func fair(c *leash.Client, name string) leash.Locker      { return c.GetLock(name, leash.Fair()) }
func mutex(c *leash.Client, name string) leash.Locker     { return c.GetMutex(name) }
func reader(c *leash.Client, name string) leash.Locker    { return c.GetReadWriteLock(name).ReadLock() }
func writer(c *leash.Client, name string) leash.Locker    { return c.GetReadWriteLock(name).WriteLock() }
func semaphore(c *leash.Client, name string) leash.Locker { return c.GetSemaphore(name, 1) }

var waits = map[string]waitingFor{
	"lock": behind(plain, plain), "fair": behind(fair, fair), "mutex": behind(mutex, mutex),
	"reader": behind(writer, reader), "writer": behind(reader, writer), "semaphore": behind(semaphore, semaphore),
	"forced": func(f *fixture, name string, holder, waiter *leash.Client) (wait, end func() error) {
		wait, _ = behind(plain, plain)(f, name, holder, waiter)
		return wait, func() error { _, err := holder.GetLock(name).ForceUnlock(f.ctx); return err }
	},
	"exported": func(f *fixture, name string, holder, waiter *leash.Client) (wait, end func() error) {
		hold := f.must(holder.GetLock(name).Lock(f.ctx))
		_, err := leash.Export(hold.Context(), name)
		f.ok(err)
		return func() error { return waiter.GetLock(name).Do(f.ctx, nothing) }, hold.Unlock
	},
	"latch": func(f *fixture, name string, holder, waiter *leash.Client) (wait, end func() error) {
		_, err := holder.GetCountDownLatch(name).TrySetCount(f.ctx, 1)
		f.ok(err)
		return func() error { return waiter.GetCountDownLatch(name).Wait(f.ctx) },
			func() error { return holder.GetCountDownLatch(name).CountDown(f.ctx) }
	},
}

// Redis itself refuses a script's SPUBLISH to another slot. Without PUBLISH, that is how ElastiCache Serverless behaves.
func TestWaitersAreWokenWithoutPlainPublish(t *testing.T) {
	cluster, round := shardedCluster(t), 0
	for _, server := range cluster.Servers {
		server.Do("ACL", "SETUSER", "default", "-publish")
	}
	for what, begin := range waits {
		untilInTime(t, what, func(f *fixture) {
			round++
			name := fmt.Sprint(what, round)
			master, tag := cluster.MasterOf(name), "{"+keys.InSlot("", keys.Slot(name))+"}"
			wait, end := begin(f, name, f.open(cluster.URL(), leash.WithoutRedisson()), f.open(cluster.URL(), leash.WithoutRedisson()))
			start, result := time.Now(), make(chan error, 1)
			go func() { result <- wait() }()
			redistest.Eventually(f, "a waiter that listens in the shard", func() bool {
				channels := master.Strings("PUBSUB", "SHARDCHANNELS")
				return slices.ContainsFunc(channels, func(channel string) bool { return strings.HasSuffix(channel, tag) }) &&
					(what == "latch" || firstPlace(master, keys.Queue(name)).inShard)
			})
			time.Sleep(50 * time.Millisecond) // each subscription makes it ask once more
			f.ok(end())
			f.ok(receive(f, result))
			f.inTime(time.Since(start) < time.Second, "it may have been the recheck")
		})
	}
}

func TestContendedCycleSendsNothingToOtherMasters(t *testing.T) {
	cluster := shardedCluster(t)
	master := cluster.MasterOf(name)
	for _, k := range kinds {
		untilInTime(t, k.name, func(f *fixture) {
			ctx, stop := context.WithCancel(f.ctx)
			var callers sync.WaitGroup
			defer callers.Wait()
			defer stop()
			for range 3 {
				lock := k.get(f.open(cluster.URL(), leash.WithoutRedisson()), name)
				callers.Go(func() {
					for ctx.Err() == nil {
						_ = lock.Do(ctx, func(context.Context) error { time.Sleep(time.Millisecond); return nil })
					}
				})
			}
			awaitWakeUps := func() {
				target := master.Calls("spublish") + 60
				redistest.Eventually(f, "wake-ups in the shard", func() bool { return master.Calls("spublish") >= target })
			}
			awaitWakeUps() // a client's first wait is answered plainly
			before := master.Calls("publish")
			awaitWakeUps()
			f.inTime(master.Calls("publish") == before, "a wake-up went to every master")
		})
	}
}
