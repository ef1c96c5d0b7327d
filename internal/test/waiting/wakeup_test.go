package waiting

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestWaitersShareOneRecheck(t *testing.T) {
	t.Parallel()
	EachHandOffKindInTurn(t, func(f *Fixture) {
		proxy := f.Proxy()
		hold, lock := f.Lock(f.Get(f.Client())), f.Get(f.Open(proxy.URL()))
		tries, start := proxy.Count(SHA(f.Kind.Scripts+"acquire")), time.Now()
		waiters := f.Crowd(1000, func(ctx context.Context, _ int) error { return lock.Do(ctx, Nothing) })
		f.Eventually("the first waiter to recheck", func() bool { return tries() >= 4 })
		// Beside a recheck each second, there is a first try, and one when the subscription starts.
		Between(f, "the number of tries", tries(), 4, 2+int(time.Since(start).Seconds()))
		f.OK(hold.Unlock())
		waiters.Returns(nil)
	})
}

func TestSubscriberConnectionKilled(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	w := f.Workload(0, Forever)
	for range 3 {
		f.AwaitSubscribers(1, s.Node)
		f.Eventually("the latch's subscription", func() bool {
			return len(s.Strings("PUBSUB", "CHANNELS", keys.OwnLatchChannel(w.Latch))) == 1
		})
		Equal(f, s.Int("CLIENT", "KILL", "TYPE", "pubsub") > 0, true)
	}
	w.IsUndisturbed()
	w.Finish() // while the subscriptions are on their way back
	f.AwaitSubscribers(1, s.Node)
}

func TestWakeUpsAvoidADeadMaster(t *testing.T) {
	t.Parallel()
	f, cluster := StartCluster(t, 3, 0, "--cluster-require-full-coverage", "no")
	f.ReportOutages()
	home := cluster.MasterOf("stock")
	others := slices.DeleteFunc(cluster.Masters(), func(s *redistest.Server) bool { return s == home })
	hold := f.Lock(f.Client().GetLock("stock"))
	clients := make([]*leash.Client, 16) // a third of their channels hash to any one master
	for i := range clients {
		clients[i] = f.Client()
		f.OK(clients[i].Ping(f.Ctx))
	}
	others[0].Kill()

	var waiters []<-chan error
	for _, c := range clients {
		waiters = append(waiters, Go(func() error { return c.GetLock("stock").Do(f.Ctx, Nothing) }))
	}
	f.AwaitSubscribers(len(clients), home.Node, others[1].Node)
	f.OK(hold.Unlock())
	for _, done := range waiters {
		f.OK(Receive(f, done))
	}
}

func shardedCluster(t *testing.T) *Fixture {
	t.Parallel()
	f, _ := StartCluster(t, 2, 0)
	f.NeedsShardedChannels()
	f.Options = []leash.Option{leash.WithoutRedisson()}
	return f
}

// obstacle puts something in the way of a name. It returns how to wait for it, and how to remove it.
type obstacle func(f *Fixture, holder, waiter *leash.Client) (wait, end func() error)

func heldAs(k Kind) obstacle {
	return func(f *Fixture, holder, waiter *leash.Client) (wait, end func() error) {
		return func() error { return k.Opposite().Do(f.Ctx, waiter, f.Key, Nothing) }, f.Lock(k.Get(holder, f.Key)).Unlock
	}
}

func obstacles() map[string]obstacle {
	all := map[string]obstacle{
		"forced": func(f *Fixture, holder, waiter *leash.Client) (wait, end func() error) {
			wait, _ = heldAs(LockKind)(f, holder, waiter)
			return wait, func() error { return ErrorOf(holder.GetLock(f.Key).ForceUnlock(f.Ctx)) }
		},
		"exported": func(f *Fixture, holder, waiter *leash.Client) (wait, end func() error) {
			hold := f.Lock(holder.GetLock(f.Key))
			f.Export(hold.Context(), f.Key)
			return func() error { return waiter.GetLock(f.Key).Do(f.Ctx, Nothing) }, hold.Unlock
		},
		"latch": func(f *Fixture, holder, waiter *leash.Client) (wait, end func() error) {
			f.OK(ErrorOf(holder.GetCountDownLatch(f.Key).TrySetCount(f.Ctx, 1)))
			return func() error { return waiter.GetCountDownLatch(f.Key).Wait(f.Ctx) },
				func() error { return holder.GetCountDownLatch(f.Key).CountDown(f.Ctx) }
		},
	}
	for _, k := range Kinds(Lockable, Independent) {
		all[k.Name] = heldAs(k)
	}
	return all
}

// Redis itself refuses a script's SPUBLISH to another slot. Without PUBLISH, that is how ElastiCache Serverless behaves.
func TestWaitersAreWokenWithoutPlainPublish(t *testing.T) {
	cluster := shardedCluster(t)
	for _, node := range cluster.Nodes {
		node.Do("ACL", "SETUSER", "default", "-publish")
	}
	for what, block := range obstacles() {
		RetryIfLate(t, what, func(t *testing.T) {
			f := cluster.For(t)
			master, tag := f.Redis(), "{"+keys.InSlot("", keys.Slot(f.Key))+"}"
			wait, end := block(f, f.Client(), f.Client())
			start, result := time.Now(), Go(wait)
			f.Eventually("a waiter that listens in the shard", func() bool {
				channels := master.Strings("PUBSUB", "SHARDCHANNELS")
				return slices.ContainsFunc(channels, func(channel string) bool { return strings.HasSuffix(channel, tag) }) &&
					(what == "latch" || firstEntry(master, keys.Queue(f.Key)).inShard)
			})
			time.Sleep(50 * time.Millisecond) // each subscription makes the waiter ask once more
			f.OK(end())
			f.OK(Receive(f, result))
			InTime(f, time.Since(start) < time.Second, "it may have been the recheck")
		})
	}
}

func TestContendedCycleSendsNothingToOtherMasters(t *testing.T) {
	cluster := shardedCluster(t)
	for _, k := range Kinds(HandsOff) {
		RetryIfLate(t, k.Name, func(t *testing.T) {
			f := cluster.For(t)
			master, clients := f.Redis(), []*leash.Client{f.Client(), f.Client(), f.Client()}
			f.Repeat(3, func(ctx context.Context, i int) error { return k.Do(ctx, clients[i], f.Key, Sleep(time.Millisecond)) })
			awaitWakeUps := func() {
				target := master.Calls("spublish") + 60
				f.Eventually("wake-ups in the shard", func() bool { return master.Calls("spublish") >= target })
			}
			awaitWakeUps() // a client's first wait is answered by a plain PUBLISH
			before := master.Calls("publish")
			awaitWakeUps()
			InTime(f, master.Calls("publish") == before, "a wake-up went to every master")
		})
	}
}
