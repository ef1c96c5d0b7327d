package leash_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

func TestLock(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"the hash shows the depth":            hashShowsDepth,
			"a nested hold keeps lease and token": nestedKeepsLeaseAndToken,
			"re-entry finds a forced release":     reentryFindsForcedRelease,
			"a foreign release wakes the waiter":  foreignReleaseWakesWaiter,
			"RecheckEvery finds a silent release": recheckFindsSilentRelease,
			"waiting on oneself warns once":       selfWaitWarnsOnce,
			"options that do not fit":             optionsThatDoNotFit,
			"a turn is for plain holds only":      turnIsForPlainHoldsOnly,
		})
	})
}

func hashShowsDepth(f *fixture) {
	lock := f.client().GetLock(f.name)
	var counts, owners []string
	look := func() {
		for owner, count := range f.redis().Hash(f.name) {
			owners, counts = append(owners, owner), append(counts, count)
		}
	}
	var nest func(levels int) func(context.Context) error
	nest = func(levels int) func(context.Context) error {
		return func(ctx context.Context) error {
			if look(); levels > 1 {
				defer look()
				return lock.Do(ctx, nest(levels-1))
			}
			return nil
		}
	}
	f.ok(lock.Do(f.ctx, nest(3)))
	equal(f, strings.Join(counts, " "), "1 2 3 2 1")
	equal(f, strings.Join(owners, ""), strings.Repeat(owners[0], 5))
	equal(f, f.redis().Int("EXISTS", f.name), 0)
}

func nestedKeepsLeaseAndToken(f *fixture) {
	client := f.client()
	outer := f.lock(f.ctx, client.GetLock(f.name, leash.Fenced()))
	token, fenced := leash.Token(outer.Context(), f.name)
	equal(f, fenced && token > 0, true)
	inner := f.lock(outer.Context(), client.GetLock(f.name, leash.FixedLease(10*time.Millisecond)))
	notYet(f, inner.Lost())
	equal(f, f.redis().Int("PTTL", f.name) > 20_000, true)
	nested, _ := leash.Token(inner.Context(), f.name)
	equal(f, nested, token)
	f.ok(inner.Unlock())
	f.ok(outer.Unlock())
	_, fenced = leash.Token(outer.Context(), f.name)
	equal(f, fenced, false)

	plain := f.lock(f.ctx, client.GetLock(f.name))
	f.refused(plain.Context(), client.GetLock(f.name, leash.Fenced()), leash.ErrInvalid)
}

func reentryFindsForcedRelease(f *fixture) {
	lock := f.client().GetLock(f.name)
	hold := f.lock(f.ctx, lock)
	f.redis().Do("DEL", f.name)
	f.refused(hold.Context(), lock, leash.ErrLost)
	receive(f, hold.Lost())
	equal(f, f.redis().Int("EXISTS", f.name), 0)
}

const javaOwner = "3f1c2a9e-0000-4000-8000-00000000abcd:57"

func foreignReleaseWakesWaiter(f *fixture) {
	channel := keys.LockChannel(f.name)
	f.redis().Do("HSET", f.name, javaOwner, "1")
	f.redis().Do("PEXPIRE", f.name, "3600000")
	waiting := begin(f.ctx, f.client(leash.WithoutRechecks()).GetLock(f.name))
	f.awaitQueue(1)
	f.redis().Do("DEL", f.name)
	f.redis().Do("PUBLISH", channel, "0") // perhaps before the waiter has subscribed
	f.ok(f.granted(waiting).Unlock())
	redistest.Eventually(f, "the subscription ends", func() bool {
		return f.redis().Strings("PUBSUB", "NUMSUB", channel)[1] == "0"
	})
}

func recheckFindsSilentRelease(f *fixture) {
	f.redis().Do("SET", f.name, "token", "PX", "3600000")
	waiting := begin(f.ctx, f.client(leash.WithoutRechecks()).GetMutex(f.name, leash.RecheckEvery(20*time.Millisecond)))
	notYet(f, waiting)
	f.redis().Do("DEL", f.name)
	f.ok(f.granted(waiting).Unlock())
}

func selfWaitWarnsOnce(f *fixture) {
	core, logs := observer.New(zap.WarnLevel)
	lock := f.client(leash.WithLogger(zap.New(core))).GetLock(f.name, leash.MaxWait(7500*time.Millisecond))
	f.lock(f.ctx, lock)
	_, err := lock.Lock(f.ctx)
	f.is(err, leash.ErrNotAcquired)
	equal(f, logs.FilterMessageSnippet("outer context").Len(), 1)
}

func optionsThatDoNotFit(f *fixture) {
	c := f.client()
	for _, locker := range []leash.Locker{
		c.GetMutex(f.name, leash.Fair()), c.GetMultiLock([]string{f.name}, leash.Fair()), c.GetMultiLock(nil),
		c.GetSemaphore(f.name, 1, leash.Fenced()), c.GetSemaphore(f.name, 0),
		c.GetReadWriteLock(f.name, leash.RedissonTokens()).WriteLock(), c.GetReadWriteLock(f.name, leash.Fair()).ReadLock(),
	} {
		f.refused(f.ctx, locker, leash.ErrInvalid)
	}
}

// A turn passes one grant on, so its holders show the same owner.
func turnIsForPlainHoldsOnly(f *fixture) {
	client := f.client()
	grants := func(export bool, opts ...leash.LockOption) int {
		owners := make(chan string, 40)
		for range cap(owners) {
			go func() {
				var owner string
				err := client.GetLock(f.name, opts...).Do(f.ctx, func(ctx context.Context) error {
					status, err := client.GetLock(f.name).Status(ctx)
					if err == nil && export {
						_, err = leash.Export(ctx, f.name)
					}
					if err == nil {
						owner = status.Holders[0].Owner
					}
					return err
				})
				if err != nil {
					f.Error(err)
				}
				owners <- owner
			}()
		}
		distinct := map[string]bool{}
		for range cap(owners) {
			distinct[receive(f, owners)] = true
		}
		return len(distinct)
	}
	for _, option := range []leash.LockOption{leash.Fair(), leash.Fenced(), leash.FixedLease(time.Hour), leash.MaxHold(time.Hour)} {
		equal(f, grants(false, option), 40)
	}
	equal(f, grants(true), 40)
}

// The hand-written SETNX recipe goes wrong in these ways.
func TestMutex(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"keeps a lease under a second": func(f *fixture) {
				f.lock(f.ctx, f.client().GetMutex(f.name, leash.FixedLease(500*time.Millisecond)))
				ttl := f.redis().Int("PTTL", f.name)
				equal(f, ttl != -1 && ttl <= 500, true)
				f.awaitNothingLeft()
			},
			"never deletes another's token": func(f *fixture) {
				hold := f.lock(f.ctx, f.client().GetMutex(f.name))
				f.redis().Do("SET", f.name, "theirs", "PX", "60000")
				f.is(hold.Unlock(), leash.ErrLost)
				equal(f, f.redis().Text("GET", f.name), "theirs")
			},
			"shares the key with SET NX PX": func(f *fixture) {
				mutex := f.client().GetMutex(f.name)
				hold := f.lock(f.ctx, mutex)
				equal(f, f.redis().Text("SET", f.name, "theirs", "NX", "PX", "60000"), "")
				f.ok(hold.Unlock())
				equal(f, f.redis().Text("SET", f.name, "theirs", "NX", "PX", "60000"), "OK")
				f.refused(f.ctx, mutex, leash.ErrNotAcquired)
			},
			"refuses to wait on itself": func(f *fixture) {
				mutex := f.client().GetMutex(f.name)
				_, err := mutex.Lock(f.lock(f.ctx, mutex).Context())
				f.is(err, leash.ErrWouldDeadlock)
			},
		})
	})
}

// behindProxy runs a test on each single server, with a proxy in front of it.
func behindProxy(t *testing.T, test func(direct, proxied *fixture, proxy *redistest.Proxy)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) server{"miniredis": startMiniredis, "standalone": startStandalone} {
		t.Run(name, func(t *testing.T) {
			direct := newFixture(t, start(t))
			proxy := redistest.NewProxy(t, direct.redis().Addr)
			proxied := *direct
			proxied.url = proxy.URL()
			test(direct, &proxied, proxy)
		})
	}
}

// A second command could be lost, or another client's could fall between the two.
func TestMutexTakesAndFreesInOneCommandEach(t *testing.T) {
	behindProxy(t, func(_, f *fixture, proxy *redistest.Proxy) {
		mutex := f.client().GetMutex(f.name)
		f.ok(f.lock(f.ctx, mutex).Unlock()) // loads the scripts
		commands := proxy.Count("$" + strconv.Itoa(len(f.name)) + "\r\n" + f.name + "\r\n")
		hold := f.lock(f.ctx, mutex)
		equal(f, commands(), 1)
		equal(f, f.redis().Int("PTTL", f.name) > 0, true)
		f.ok(hold.Unlock())
		equal(f, commands(), 2)
	})
}

func TestReleaseBetweenFailedTryAndSleep(t *testing.T) {
	behindProxy(t, func(direct, f *fixture, proxy *redistest.Proxy) {
		for name, kind := range map[string]kind{"lock": lockKind, "mutex": kinds["mutex"]} {
			holder, waiter := direct.client(leash.WithLease(time.Hour)), f.client(leash.WithoutRechecks())
			for range 2 { // first before the waiter has subscribed, then after
				hold := f.lock(f.ctx, kind.get(holder, f.name))
				refused, deliver := proxy.HoldReply(scripts.Load(name + "/acquire").SHA)
				waiting := begin(f.ctx, kind.get(waiter, f.name))
				receive(f, refused)
				f.ok(hold.Unlock())
				deliver()
				f.ok(f.granted(waiting).Unlock())
			}
		}
	})
}

func TestHolderHearsFirst(t *testing.T) {
	behindProxy(t, func(direct, f *fixture, proxy *redistest.Proxy) {
		cut, other := f.client(leash.WithLease(2*shortLease)), direct.client()
		contexts, waiters := map[string]context.Context{}, map[string]<-chan outcome{}
		for name, kind := range kinds {
			contexts[name] = f.lock(f.ctx, kind.get(cut, name)).Context()
			waiters[name] = begin(f.ctx, kind.get(other, name))
		}
		proxy.BlackHole()
		causes := make(chan error, len(kinds))
		for name := range kinds {
			go func() { <-waiters[name]; causes <- context.Cause(contexts[name]) }()
		}
		for range kinds {
			f.is(receive(f, causes), leash.ErrLost)
		}
	})
}

func TestOpen(t *testing.T) {
	redis := miniredis.RunT(t)
	f := newFixture(t, server{url: "redis://" + redis.Addr()})
	client := f.client(leash.WithKeyPrefix("app:"))
	equal(f, redis.TotalConnectionCount(), 0)
	f.lock(f.ctx, client.GetLock("stock"))
	equal(f, redis.Type("app:stock"), "hash")

	for _, url := range []string{"", "http://localhost", "redis://:secret@localhost:port", "redis://localhost/first"} {
		_, err := leash.Open(url)
		f.is(err, leash.ErrInvalid)
		equal(f, strings.Contains(err.Error(), "secret"), false)
	}
	for _, option := range []leash.Option{
		nil, leash.WithLease(0), leash.WithLease(30), leash.WithOutageTimeout(0), leash.WithReplicaAck(1, 0),
		leash.WithReplicaAck(-1, time.Second), leash.WithLabel(strings.Repeat("l", 257)), leash.WithKeyPrefix(strings.Repeat("p", 1025)),
	} {
		_, err := leash.Open(f.url, option)
		f.is(err, leash.ErrInvalid)
	}
}
