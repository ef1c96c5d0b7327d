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
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// wantTTL allows for the time that a test takes, and for a server that rounds to seconds.
func wantTTL(f *Fixture, key string, want time.Duration) {
	f.Helper()
	Between(f, "the TTL of "+key, f.Redis().Int("PTTL", key), want.Milliseconds()-120_000, want.Milliseconds()+1000)
}

func wantKept(f *Fixture, long *idgen.AtomicLong) {
	f.Helper()
	f.Is(ErrorOf(long.Expire(f.Ctx, time.Millisecond)), leash.ErrInvalid)
	f.Is(ErrorOf(long.GetAndDelete(f.Ctx)), leash.ErrInvalid)
}

func TestWhatKeepsATTL(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		long := f.Client().GetAtomicLong("n")
		f.Redis().Do("SET", "n", "41", "EX", "3600")
		Equal(f, fmt.Sprint(long.Get(f.Ctx)), "41 <nil>")
		Equal(f, fmt.Sprint(long.IncrementAndGet(f.Ctx)), "42 <nil>")
		Equal(f, fmt.Sprint(long.GetAndIncrement(f.Ctx)), "42 <nil>")
		Equal(f, fmt.Sprint(long.AddAndGet(f.Ctx, -43)), "0 <nil>")
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1, 2)), "false <nil>")
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 0, math.MaxInt64)), "true <nil>")
		f.Is(ErrorOf(long.IncrementAndGet(f.Ctx)), idgen.ErrOverflow)
		wantTTL(f, "n", time.Hour)

		Equal(f, fmt.Sprint(long.GetAndSet(f.Ctx, 7)), fmt.Sprint(int64(math.MaxInt64), nil))
		Equal(f, f.Redis().Int("PTTL", "n"), -1)
		Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "true <nil>")
		f.OK(long.Set(f.Ctx, 8))
		Equal(f, f.Redis().Int("PTTL", "n"), -1)
	})
}

func TestExpireAndGetAndDelete(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		long := f.Client().GetAtomicLong("n")
		Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "false <nil>")
		Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "0 <nil>")
		for value, ttl := range map[int64]time.Duration{
			0: time.Hour, 1<<53 + 1: 48 * time.Hour, math.MinInt64: 100 * 365 * 24 * time.Hour, math.MaxInt64: math.MaxInt64,
		} {
			f.OK(long.Set(f.Ctx, value))
			for _, ttl := range []time.Duration{24 * time.Hour, ttl} {
				Equal(f, fmt.Sprint(long.Expire(f.Ctx, ttl)), "true <nil>")
				wantTTL(f, "n", ttl)
			}
			Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), fmt.Sprint(value, nil))
			Equal(f, len(f.Redis().Keys()), 0)
		}
	})
}

func TestATTLIsRoundedUp(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		long := v.Client().GetAtomicLong("n")
		for ttl, millis := range map[time.Duration]time.Duration{1: 1, time.Millisecond: 1, time.Millisecond + 1: 2} {
			Equal(v, fmt.Sprint(long.IncrementAndGet(v.Ctx)), "1 <nil>")
			Equal(v, fmt.Sprint(long.Expire(v.Ctx, ttl)), "true <nil>")
			Equal(v, v.Mini.TTL("n"), millis*time.Millisecond)
			v.Mini.FastForward(millis * time.Millisecond)
		}
	})
}

func TestCompareAndSetDoesNotOutliveTheTTL(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	f := At(t, "redis://"+server.Addr())
	f.Options = nil
	long := f.Client().GetAtomicLong("n")
	f.OK(errors.Join(long.Set(f.Ctx, 1), ErrorOf(long.Expire(f.Ctx, time.Hour))))
	// The script runs its commands through the server, so the key can expire between its read and its write.
	server.Server().SetPreHook(func(_ *miniserver.Peer, command string, _ ...string) bool {
		if command == "SET" {
			server.Unlock() // the script has the lock
			defer server.Lock()
			server.FastForward(time.Hour)
		}
		return false
	})
	Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1, 2)), "true <nil>")
	Equal(f, server.Exists("n"), false)
}

// Kvrocks goes on giving the TTL of a lock that was released.
func TestACounterInheritsNoTTLFromALock(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		client := f.Client()
		for name, create := range map[string]func(*idgen.AtomicLong) error{
			"add":     func(long *idgen.AtomicLong) error { return ErrorOf(long.IncrementAndGet(f.Ctx)) },
			"compare": func(long *idgen.AtomicLong) error { return ErrorOf(long.CompareAndSet(f.Ctx, 0, 1)) },
		} {
			f.OK(client.GetLock(name).Do(f.Ctx, Nothing))
			Equal(f, fmt.Sprint(client.GetAtomicLong(name).Expire(f.Ctx, time.Hour)), "false <nil>")
			f.OK(create(client.GetAtomicLong(name)))
			Equal(f, fmt.Sprint(f.Redis().Int("GET", name), f.Redis().Int("PTTL", name)), "1 -1")
		}
	})
}

func TestWhatIsNoInt64IsLeftAlone(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		long := f.Client().GetAtomicLong("n")
		outOfRange := []string{"9223372036854775808", "-9223372036854775809", "10000000000000000000"}
		for _, text := range append(outOfRange, "", "-", "1.5", "1e3", "0x1", "1 ", "1\x00", "007", "+1", "-0") {
			f.Redis().Do("SET", "n", text, "EX", "3600")
			f.Is(long.Set(f.Ctx, 1), leash.ErrInvalid)
			f.Is(ErrorOf(long.CompareAndSet(f.Ctx, 1, 2)), leash.ErrInvalid)
			if slices.Contains(outOfRange, text) {
				f.Is(ErrorOf(long.Get(f.Ctx)), leash.ErrInvalid)
				f.Is(ErrorOf(long.IncrementAndGet(f.Ctx)), leash.ErrInvalid)
			}
			wantKept(f, long)
			Equal(f, f.Redis().Text("GET", "n"), text)
			wantTTL(f, "n", time.Hour)
		}
	})
}

func TestAGeneratorRefusesACounterThatExpires(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		client := f.Client()
		f.Redis().Do("SET", "long", "41", "EX", "3600")
		for i, opts := range []options{nil, {counts}, {counts, idgen.Step(2)}, {idgen.ClockFloor()}} {
			own, opts := fmt.Sprint(i), append(opts, idgen.Block(1))
			next(f, client.GetIDGenerator(own, opts...))
			f.Redis().Do("EXPIRE", own, "3600")
			for _, name := range []string{"long", own} {
				f.Is(ErrorOf(client.GetIDGenerator(name, opts...).Next(f.Ctx)), leash.ErrInvalid)
				f.Is(client.GetIDGenerator(name, opts...).AdvanceTo(f.Ctx, 100), leash.ErrInvalid)
				wantTTL(f, name, time.Hour)
			}
			wantKept(f, client.GetAtomicLong(own))
		}
		Equal(f, fmt.Sprint(client.GetAtomicLong("long").GetAndDelete(f.Ctx)), "41 <nil>") // no marker was left
	})
}

// expiryOnAnyName needs an empty server. Some names have their markers in other slots.
func expiryOnAnyName(f *Fixture) {
	for _, prefix := range []string{"", "app:"} {
		client := f.Client(leash.WithKeyPrefix(prefix))
		for _, name := range awkwardNames {
			long := client.GetAtomicLong(name)
			Equal(f, fmt.Sprint(long.IncrementAndGet(f.Ctx)), "1 <nil>")
			Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "true <nil>")
			Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1, 2)), "true <nil>")
			Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "2 <nil>")
		}
		for _, name := range awkwardNames {
			ids := client.GetIDGenerator(name, counts, idgen.Block(1))
			Equal(f, next(f, ids), 1)
			wantKept(f, client.GetAtomicLong(name))
			Equal(f, next(f, ids), 2)
		}
	}
}

func TestExpiryOnAnyName(t *testing.T) {
	envoy := Setup{Name: "envoy", Start: func(t *testing.T) *Fixture { return At(t, redistest.StartEnvoy(t, 3).URL()) }}
	OnEach(t, []Setup{Miniredis, Standalone, Kvrocks, Enterprise, envoy}, expiryOnAnyName)
}

func expireWhileMigrating(f *Fixture, cluster *redistest.Cluster) {
	client := f.Client()
	long, source := client.GetAtomicLong("{e}long"), cluster.MasterOf("{e}")
	next(f, client.GetIDGenerator("{e}ids", counts))
	f.OK(long.Set(f.Ctx, 1))
	migration := cluster.BeginMigration("{e}", cluster.Servers[(slices.Index(cluster.Servers, source)+1)%3])
	for _, step := range []func(){func() { migration.MoveKeys("{e}ids:allocation") }, func() { migration.MoveKeys() }, migration.Finish} {
		step()
		wantKept(f, client.GetAtomicLong("{e}ids"))
		Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "true <nil>")
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1, 2)), "true <nil>")
		Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "2 <nil>")
		Equal(f, fmt.Sprint(long.IncrementAndGet(f.Ctx)), "1 <nil>")
	}
}

func TestEveryGeneratorsCounterIsKept(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	f.Server.Do("ACL", "SETUSER", "app", "on", ">secret", "~app:*", "+@all", "-@dangerous")
	confined := f.Open("redis://app:secret@"+f.Server.Addr, leash.WithKeyPrefix("app:"))
	free := f.Client(leash.WithKeyPrefix("app:"))
	f.Server.Do("MSET", "app:java", "5001", "{app:java}:allocation", "5000", "app:adopted", "41")
	wantKept(f, free.GetAtomicLong("java"))

	f.OK(free.GetIDGenerator("adopted").AdvanceTo(f.Ctx, 1))
	next(f, free.GetIDGenerator("free", counts))
	next(f, confined.GetIDGenerator("confined", counts))
	next(f, free.GetIDGenerator("clock"))
	next(f, free.GetIDGenerator("striped", idgen.Stripes(2)))
	next(f, free.GetOrderNumbers("orders"))
	for _, client := range []*leash.Client{free, confined} {
		for _, name := range []string{"adopted", "free", "confined", "clock", "striped", "orders"} {
			wantKept(f, client.GetAtomicLong(name))
			Equal(f, f.Server.Int("PTTL", "app:"+name), -1)
		}
		long := client.GetAtomicLong("long")
		f.OK(long.Set(f.Ctx, 5))
		Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "true <nil>")
		Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "5 <nil>")
	}
}

// Whichever of its requests a delete has got to, it must not take the counter that a generator makes meanwhile.
func TestADeleteDoesNotRaceANewGenerator(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	proxy := f.Proxy()
	deleter, drawer := f.Open(proxy.URL()), f.Client()
	for _, request := range []string{"EVAL", "EXISTS", "GET"} {
		name := strings.ToLower(request)
		held, release := proxy.HoldRequest(request)
		done := f.Crowd(1, func(ctx context.Context, _ int) error { return ErrorOf(deleter.GetAtomicLong(name).GetAndDelete(ctx)) }).Done
		select {
		case <-held:
		case <-done:
		}
		Equal(f, next(f, drawer.GetIDGenerator(name, counts, idgen.Block(1))), 1)
		release()
		<-done
		Equal(f, f.Server.Text("GET", name), "2")
	}
}

func TestAFullServerCanStillShedCounters(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	long := f.Client().GetAtomicLong("n")
	f.Server.Do("SET", "n", "41")
	f.Server.Do("CONFIG", "SET", "maxmemory", "1")
	Equal(f, fmt.Sprint(long.Expire(f.Ctx, time.Hour)), "true <nil>")
	Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "41 <nil>")
}
