package idgen_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// andOnKvrocks is onEachServer with one more, whose TTLs have quirks.
func andOnKvrocks(t *testing.T, test func(t *testing.T, url string, admin *redistest.Node)) {
	t.Parallel()
	onEachServer(t, test)
	t.Run("kvrocks", func(t *testing.T) {
		server := redistest.StartKvrocks(t)
		test(t, server.URL(), server.Node)
	})
}

// wantTTL allows for the time that a test takes, and for a server that rounds to seconds.
func wantTTL(t *testing.T, admin *redistest.Node, key string, want time.Duration) {
	t.Helper()
	if got, ms := admin.Int("PTTL", key), want.Milliseconds(); got < ms-120_000 || got > ms+1000 {
		t.Errorf("%s has a TTL of %d ms, want %v", key, got, want)
	}
}

func wantKept(t *testing.T, long *idgen.AtomicLong) {
	t.Helper()
	wantErr(t, errOf(long.Expire(t.Context(), time.Millisecond)), leash.ErrInvalid)
	wantErr(t, errOf(long.GetAndDelete(t.Context())), leash.ErrInvalid)
}

func TestWhatKeepsATTL(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		long, ctx := open(t, url).GetAtomicLong("n"), t.Context()
		admin.Do("SET", "n", "41", "EX", "3600")
		wantEqual(t, fmt.Sprint(long.Get(ctx)), "41 <nil>")
		wantEqual(t, fmt.Sprint(long.IncrementAndGet(ctx)), "42 <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndIncrement(ctx)), "42 <nil>")
		wantEqual(t, fmt.Sprint(long.AddAndGet(ctx, -43)), "0 <nil>")
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1, 2)), "false <nil>")
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 0, math.MaxInt64)), "true <nil>")
		wantErr(t, errOf(long.IncrementAndGet(ctx)), idgen.ErrOverflow)
		wantTTL(t, admin, "n", time.Hour)

		wantEqual(t, fmt.Sprint(long.GetAndSet(ctx, 7)), fmt.Sprint(int64(math.MaxInt64), nil))
		wantEqual(t, admin.Int("PTTL", "n"), -1)
		wantEqual(t, fmt.Sprint(long.Expire(ctx, time.Hour)), "true <nil>")
		wantErr(t, long.Set(ctx, 8), nil)
		wantEqual(t, admin.Int("PTTL", "n"), -1)
	})
}

func TestExpireAndGetAndDelete(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		long, ctx := open(t, url).GetAtomicLong("n"), t.Context()
		wantEqual(t, fmt.Sprint(long.Expire(ctx, time.Hour)), "false <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), "0 <nil>")
		for value, ttl := range map[int64]time.Duration{
			0: time.Hour, 1<<53 + 1: 48 * time.Hour, math.MinInt64: 100 * 365 * 24 * time.Hour, math.MaxInt64: math.MaxInt64,
		} {
			wantErr(t, long.Set(ctx, value), nil)
			for _, ttl := range []time.Duration{24 * time.Hour, ttl} {
				wantEqual(t, fmt.Sprint(long.Expire(ctx, ttl)), "true <nil>")
				wantTTL(t, admin, "n", ttl)
			}
			wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), fmt.Sprint(value, nil))
			wantEqual(t, len(admin.Keys()), 0)
		}
	})
}

func TestATTLIsRoundedUp(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		long := connect().GetAtomicLong("n")
		for ttl, millis := range map[time.Duration]time.Duration{1: 1, time.Millisecond: 1, time.Millisecond + 1: 2} {
			wantEqual(t, fmt.Sprint(long.IncrementAndGet(t.Context())), "1 <nil>")
			wantEqual(t, fmt.Sprint(long.Expire(t.Context(), ttl)), "true <nil>")
			wantEqual(t, server.TTL("n"), millis*time.Millisecond)
			server.FastForward(millis * time.Millisecond)
		}
	})
}

func TestCompareAndSetDoesNotOutliveTheTTL(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	long, ctx := open(t, "redis://"+server.Addr()).GetAtomicLong("n"), t.Context()
	wantErr(t, errors.Join(long.Set(ctx, 1), errOf(long.Expire(ctx, time.Hour))), nil)
	// The script runs its commands through the server, so the key can expire between its read and its write.
	server.Server().SetPreHook(func(_ *miniserver.Peer, command string, _ ...string) bool {
		if command == "SET" {
			server.Unlock() // the script has the lock
			defer server.Lock()
			server.FastForward(time.Hour)
		}
		return false
	})
	wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1, 2)), "true <nil>")
	wantEqual(t, server.Exists("n"), false)
}

// Kvrocks goes on giving the TTL of a lock that was released.
func TestACounterInheritsNoTTLFromALock(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		client, ctx := open(t, url), t.Context()
		for name, create := range map[string]func(*idgen.AtomicLong) error{
			"add":     func(long *idgen.AtomicLong) error { return errOf(long.IncrementAndGet(ctx)) },
			"compare": func(long *idgen.AtomicLong) error { return errOf(long.CompareAndSet(ctx, 0, 1)) },
		} {
			wantErr(t, client.GetLock(name).Do(ctx, func(context.Context) error { return nil }), nil)
			wantEqual(t, fmt.Sprint(client.GetAtomicLong(name).Expire(ctx, time.Hour)), "false <nil>")
			wantErr(t, create(client.GetAtomicLong(name)), nil)
			wantEqual(t, fmt.Sprint(admin.Int("GET", name), admin.Int("PTTL", name)), "1 -1")
		}
	})
}

func TestWhatIsNoInt64IsLeftAlone(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		long, ctx := open(t, url).GetAtomicLong("n"), t.Context()
		outOfRange := []string{"9223372036854775808", "-9223372036854775809", "10000000000000000000"}
		for _, text := range append(outOfRange, "", "-", "1.5", "1e3", "0x1", "1 ", "1\x00", "007", "+1", "-0") {
			admin.Do("SET", "n", text, "EX", "3600")
			wantErr(t, long.Set(ctx, 1), leash.ErrInvalid)
			wantErr(t, errOf(long.CompareAndSet(ctx, 1, 2)), leash.ErrInvalid)
			if slices.Contains(outOfRange, text) {
				wantErr(t, errOf(long.Get(ctx)), leash.ErrInvalid)
				wantErr(t, errOf(long.IncrementAndGet(ctx)), leash.ErrInvalid)
			}
			wantKept(t, long)
			wantEqual(t, admin.Text("GET", "n"), text)
			wantTTL(t, admin, "n", time.Hour)
		}
	})
}

func TestAGeneratorRefusesACounterThatExpires(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		client, ctx := open(t, url), t.Context()
		admin.Do("SET", "long", "41", "EX", "3600")
		for i, opts := range []options{nil, {counts}, {counts, idgen.Step(2)}, {idgen.ClockFloor()}} {
			own, opts := fmt.Sprint(i), append(opts, idgen.Block(1))
			next(t, client.GetIDGenerator(own, opts...))
			admin.Do("EXPIRE", own, "3600")
			for _, name := range []string{"long", own} {
				wantErr(t, errOf(client.GetIDGenerator(name, opts...).Next(ctx)), leash.ErrInvalid)
				wantErr(t, client.GetIDGenerator(name, opts...).AdvanceTo(ctx, 100), leash.ErrInvalid)
				wantTTL(t, admin, name, time.Hour)
			}
			wantKept(t, client.GetAtomicLong(own))
		}
		wantEqual(t, fmt.Sprint(client.GetAtomicLong("long").GetAndDelete(ctx)), "41 <nil>") // no marker was left
	})
}

// expiryOnAnyName needs an empty server. Some names have their markers in other slots.
func expiryOnAnyName(t *testing.T, url string) {
	ctx := t.Context()
	for _, prefix := range []string{"", "app:"} {
		client := open(t, url, leash.WithKeyPrefix(prefix))
		for _, name := range awkwardNames {
			long := client.GetAtomicLong(name)
			wantEqual(t, fmt.Sprint(long.IncrementAndGet(ctx)), "1 <nil>")
			wantEqual(t, fmt.Sprint(long.Expire(ctx, time.Hour)), "true <nil>")
			wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1, 2)), "true <nil>")
			wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), "2 <nil>")
		}
		for _, name := range awkwardNames {
			ids := client.GetIDGenerator(name, counts, idgen.Block(1))
			wantEqual(t, next(t, ids), 1)
			wantKept(t, client.GetAtomicLong(name))
			wantEqual(t, next(t, ids), 2)
		}
	}
}

func TestExpiryOnAnyName(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, _ *redistest.Node) { expiryOnAnyName(t, url) })
	t.Run("enterprise", func(t *testing.T) {
		database := redistest.StartEnterprise(t)
		database.Shard(keys.Slot)
		expiryOnAnyName(t, database.URL())
	})
	t.Run("envoy", func(t *testing.T) { expiryOnAnyName(t, redistest.StartEnvoy(t, 3).URL()) })
}

func expireWhileMigrating(t *testing.T, cluster *redistest.Cluster) {
	client, ctx := open(t, cluster.URL()), t.Context()
	long, source := client.GetAtomicLong("{e}long"), cluster.MasterOf("{e}")
	next(t, client.GetIDGenerator("{e}ids", counts))
	wantErr(t, long.Set(ctx, 1), nil)
	migration := cluster.BeginMigration("{e}", cluster.Servers[(slices.Index(cluster.Servers, source)+1)%3])
	for _, step := range []func(){func() { migration.MoveKeys("{e}ids:allocation") }, func() { migration.MoveKeys() }, migration.Finish} {
		step()
		wantKept(t, client.GetAtomicLong("{e}ids"))
		wantEqual(t, fmt.Sprint(long.Expire(ctx, time.Hour)), "true <nil>")
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1, 2)), "true <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), "2 <nil>")
		wantEqual(t, fmt.Sprint(long.IncrementAndGet(ctx)), "1 <nil>")
	}
}

func TestEveryGeneratorsCounterIsKept(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	server.Do("ACL", "SETUSER", "app", "on", ">secret", "~app:*", "+@all", "-@dangerous")
	confined := open(t, "redis://app:secret@"+server.Addr, leash.WithKeyPrefix("app:"))
	free := open(t, server.URL(), leash.WithKeyPrefix("app:"))
	server.Do("MSET", "app:java", "5001", "{app:java}:allocation", "5000", "app:adopted", "41")
	wantKept(t, free.GetAtomicLong("java"))

	wantErr(t, free.GetIDGenerator("adopted").AdvanceTo(ctx, 1), nil)
	next(t, free.GetIDGenerator("free", counts))
	next(t, confined.GetIDGenerator("confined", counts))
	next(t, free.GetIDGenerator("clock"))
	next(t, free.GetIDGenerator("striped", idgen.Stripes(2)))
	next(t, free.GetOrderNumbers("orders"))
	for _, client := range []*leash.Client{free, confined} {
		for _, name := range []string{"adopted", "free", "confined", "clock", "striped", "orders"} {
			wantKept(t, client.GetAtomicLong(name))
			wantEqual(t, server.Int("PTTL", "app:"+name), -1)
		}
		long := client.GetAtomicLong("long")
		wantErr(t, long.Set(ctx, 5), nil)
		wantEqual(t, fmt.Sprint(long.Expire(ctx, time.Hour)), "true <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), "5 <nil>")
	}
}

// Whichever of its requests a delete has got to, it must not take the counter that a generator makes meanwhile.
func TestADeleteDoesNotRaceANewGenerator(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	deleter, drawer := open(t, proxy.URL()), open(t, server.URL())
	for _, request := range []string{"EVAL", "EXISTS", "GET"} {
		name := strings.ToLower(request)
		held, release := proxy.HoldRequest(request)
		done := make(chan struct{})
		go func() { defer close(done); _, _ = deleter.GetAtomicLong(name).GetAndDelete(t.Context()) }()
		select {
		case <-held:
		case <-done:
		}
		wantEqual(t, next(t, drawer.GetIDGenerator(name, counts, idgen.Block(1))), 1)
		release()
		<-done
		wantEqual(t, server.Text("GET", name), "2")
	}
}

func TestAFullServerCanStillShedCounters(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	long := open(t, server.URL()).GetAtomicLong("n")
	server.Do("SET", "n", "41")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	wantEqual(t, fmt.Sprint(long.Expire(t.Context(), time.Hour)), "true <nil>")
	wantEqual(t, fmt.Sprint(long.GetAndDelete(t.Context())), "41 <nil>")
}
