package names

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

// appWrites are what an application may do to a key of each type. The key itself is left out, and "then" parts two commands.
var appWrites = map[string][][]string{
	"hash":   {{"HSET", "status", "paid"}, {"HSET", "sku:1", "2"}, {"HSET", "id", "42"}, {"HSET", "mode", "express"}, {"HSET", "size", "3"}, {"HSET", "term", "2028"}, keepTTL, {"SET", "paid"}},
	"zset":   {{"ZADD", "5", "ann"}, {"ZADD", "-5", "ann"}, {"ZADD", "9000000000000", "ann"}, slideInMillis, slideInMicros, keepTTL, {"SET", "paid"}},
	"string": {{"SET", "paid"}, {"APPEND", "paid"}},
}

// These take a part of the lock, or all of it, out of the key, and leave its TTL.
var (
	keepTTL       = []string{"SET", "paid", "KEEPTTL"}
	slideInMillis = []string{"ZREMRANGEBYSCORE", "-inf", "1000", "then", "ZADD", "2000", "ann"}
	slideInMicros = []string{"ZADD", "9000000000000000", "ann", "then", "ZREMRANGEBYSCORE", "-inf", "8000000000000000"}
)

// exported runs work in a hold that it has imported from itself.
var exported = Kind{Name: "exported", KeyType: "hash", Run: runExported}

func runExported(ctx context.Context, c *leash.Client, name string, work func(context.Context) error) error {
	return c.GetLock(name).Do(ctx, func(held context.Context) error {
		text, exportErr := leash.Export(held, name)
		imported, importErr := c.Import(ctx, text)
		return errors.Join(exportErr, importErr, c.GetLock(name).Do(imported, work))
	})
}

func TestApplicationData(t *testing.T) {
	tests := Tests{
		"a mutex's ForceUnlock": mutexForcesOnlyTokens, "beside a result or a debt": dataBesideResultOrDebt,
		"among many holders": dataAmongManyHolders, "after a forced reader": dataAfterForcedReader, "without a TTL": refusesLastingData,
		"after a later holder": dataAfterLaterHolder, "before a downgrade": dataBeforeDowngrade, "another library's mutex": foreignMutexKeepsItsTTL,
		"no data, and no total": semaphoreWithoutItsTotalExpires,
	}
	kinds := append(Kinds(Independent), exported)
	tests.AddKinds(kinds, "written in a hold", keepsWhatWorkWrote)
	tests.AddKinds(kinds, "found by a renewal", renewalKeepsData)
	tests.AddKinds([]Kind{LockKind, ReadKind}, "written in a nested hold", nestedUnlockKeepsData)
	tests.AddKinds(kinds, "there before", refusesExpiringData)
	RunOn(t, EveryServer, tests)
}

func writeKey(f *Fixture, command []string) {
	if i := slices.Index(command, "then"); i >= 0 {
		writeKey(f, command[:i])
		command = command[i+1:]
	}
	f.Redis().Do(slices.Insert(slices.Clone(command), 1, f.Key)...)
}

// isData requires the error that tells of the mistake.
func isData(f *Fixture, err error) {
	f.Helper()
	f.Is(err, leash.ErrInvalid)
	f.Mentions(err, "name is its key")
}

// contentOf returns what the key holds, as text.
func contentOf(f *Fixture) string {
	switch f.Redis().Text("TYPE", f.Key) {
	case "hash":
		return fmt.Sprint(f.Redis().Hash(f.Key))
	case "list":
		return fmt.Sprint(f.Redis().Strings("LRANGE", f.Key, "0", "-1"))
	case "zset":
		return fmt.Sprint(f.Redis().Strings("ZRANGE", f.Key, "0", "-1"))
	}
	return f.Redis().Text("GET", f.Key)
}

// holdsOnly requires that the key has what the command wrote and no more, and deletes it.
func holdsOnly(f *Fixture, write []string) {
	f.Helper()
	got := contentOf(f)
	f.Redis().Do("DEL", f.Key)
	writeKey(f, write)
	Equal(f, got, contentOf(f))
	f.Redis().Do("DEL", f.Key)
}

func keepsWhatWorkWrote(f *Fixture) {
	for _, write := range appWrites[f.Kind.KeyType] {
		f.Log(write)
		isData(f, f.Kind.Do(f.Ctx, f.Client(), f.Key, func(context.Context) error { writeKey(f, write); return nil }))
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		holdsOnly(f, write)
	}
	if f.Kind.KeyType != "zset" {
		write := appWrites[f.Kind.KeyType][0]
		isData(f, f.Kind.Do(f.Ctx, f.Client(), f.Key, func(context.Context) error { writeKey(f, write); writeKey(f, []string{"EXPIRE", "3600"}); return nil }))
		Equal(f, f.Redis().Int("PTTL", f.Key) > 3_000_000, true) // that TTL is the application's
		holdsOnly(f, write)
	}
	isData(f, f.Kind.Do(f.Ctx, f.Client(leash.WithLease(time.Hour)), f.Key, func(context.Context) error { writeKey(f, []string{"SET", "paid", "EX", "600"}); return nil }))
	Equal(f, f.Redis().Int("PTTL", f.Key) > 0, true) // so is a shorter one that comes with a new value
}

// The inner Unlock finds the lock gone, so the outer one releases it only in the background.
func nestedUnlockKeepsData(f *Fixture) {
	client := f.Client()
	f.Is(f.Kind.Do(f.Ctx, client, f.Key, func(held context.Context) error {
		return f.Kind.Do(held, client, f.Key, func(context.Context) error { writeKey(f, keepTTL); return nil })
	}), leash.ErrLostAfterSuccess)
	f.Eventually("the TTL to go", func() bool { return f.Redis().Int("PTTL", f.Key) == -1 })
}

// The data must be safe before the Unlock, which a holder that crashes never makes.
func renewalKeepsData(f *Fixture) {
	writes := appWrites[f.Kind.KeyType]
	for _, write := range append([][]string{writes[0]}, writes[max(len(writes)-2, 1):]...) {
		client := f.Client(leash.WithLease(FaultLease)) // On miniredis a renewal waits behind all the other tests' scripts.
		isData(f, f.Kind.Do(f.Ctx, client, f.Key, func(ctx context.Context) error {
			writeKey(f, write)
			Receive(f, ctx.Done())
			isData(f, context.Cause(ctx))
			if slices.Equal(write, keepTTL) { // This takes a step of its own, for which the holder's news does not wait.
				f.Eventually("the TTL to go", func() bool { return f.Redis().Int("PTTL", f.Key) < 0 })
			}
			Equal(f, f.Redis().Int("PTTL", f.Key), -1)
			return nil
		}))
		f.OK(client.Close()) // which waits for the clean-up
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		holdsOnly(f, write)
	}
}

func refusesExpiringData(f *Fixture) {
	client := f.Client()
	unheld := callsByLayout(f, client)
	for _, write := range [][]string{
		{"HSET", "apples", "2"}, {"HSET", "sku:1", "2"}, {"HSET", "item#1.2", "2"}, {"HSET", "mode", "read", "pages", "2"},
		{"HSET", "kind", "once", "size", "3"}, {"HSET", "kind", "election", "term", "2028"}, {"ZADD", "1", "ann"},
	} {
		f.Log(write)
		writeKey(f, write)
		writeKey(f, []string{"EXPIRE", "3600"})
		before := contentOf(f)
		isData(f, f.Kind.Do(f.Ctx, client, f.Key, Nothing))
		if f.Kind.Admin != nil {
			isData(f, ErrorOf(f.Kind.Admin(client, f.Key).ForceUnlock(f.Ctx)))
			isData(f, ErrorOf(f.Kind.Admin(client, f.Key).Status(f.Ctx)))
		}
		isData(f, ErrorOf(client.GetOnce(f.Key, time.Hour).Forget(f.Ctx)))
		for _, call := range slices.Concat(unheld["latch"], unheld["rate limiter"], unheld["sequence"]) {
			f.Is(call(), leash.ErrInvalid)
		}
		Equal(f, contentOf(f), before)
		Equal(f, f.Redis().Int("PTTL", f.Key) > 3_000_000, true)
		f.Redis().Do("DEL", f.Key)
	}
}

// The conformance suite checks the same for the kinds that have a Locker.
func refusesLastingData(f *Fixture) {
	calls := callsByLayout(f, f.Client())
	for _, write := range [][]string{
		{"SET", "1"}, {"RPUSH", "a"}, {"ZADD", "1", "a"}, {"HSET", "size", "3"}, {"HSET", "owner:1", "1"}, {"HSET", "leash:debt", "1 2"},
		{"HSET", "kind", "once", "size", "XL"}, {"HSET", "kind", "election", "term", "2028"},
	} {
		f.Log(write)
		writeKey(f, write)
		for _, call := range slices.Concat(calls["once"], calls["election"], calls["rate limiter"]) {
			f.Is(call(), leash.ErrInvalid)
		}
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		holdsOnly(f, write)
		Equal(f, len(f.Redis().Strings("KEYS", f.Key+":*")), 0)
	}
}

func mutexForcesOnlyTokens(f *Fixture) {
	mutex := f.Client().GetMutex(f.Key)
	for _, data := range []string{"41", "-9223372036854775808", "3.14159265358979323846", "hunter2", `{"user":"ann","cart":[1,2,3]}`} {
		f.Redis().Do("SET", f.Key, data, "EX", "3600")
		isData(f, ErrorOf(mutex.ForceUnlock(f.Ctx)))
		Equal(f, f.Redis().Text("GET", f.Key), data)
	}
	// As redsync, redislock and most hand-written locks make them.
	for _, token := range []string{"q1w2e3r4t5y6u7i8o9p+/A==", "q1w2e3r4t5y6u7i8o9p-_A my metadata", "3f1c2a9e-0000-4000-8000-00000000abcd"} {
		f.Redis().Do("SET", f.Key, token, "EX", "3600")
		f.OK(ErrorOf(mutex.ForceUnlock(f.Ctx)))
		Equal(f, f.Redis().Int("EXISTS", f.Key), 0)
	}
}

// Nobody holds these keys when the application writes, so it is the next call that finds the data.
func dataBesideResultOrDebt(f *Fixture) {
	client, write := f.Client(), appWrites["hash"][0]
	job := client.GetOnce(f.Key, time.Hour)
	run := func() error {
		return ErrorOf(job.Do(f.Ctx, func(context.Context) ([]byte, error) { return []byte("page"), nil }))
	}
	forget := func() error { return ErrorOf(job.Forget(f.Ctx)) }
	allow := func() error { return ErrorOf(client.GetRateLimiter(f.Key, 1, time.Hour).Allow(f.Ctx)) }
	for _, calls := range [][2]func() error{{run, run}, {run, forget}, {allow, allow}} {
		f.OK(calls[0]())
		writeKey(f, write)
		isData(f, calls[1]())
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		holdsOnly(f, write)
	}
}

// A forced lock leaves its readers' deadlines behind, so their number says nothing of the fields.
func dataAfterForcedReader(f *Fixture) {
	client, write := f.Client(), appWrites["hash"][0]
	f.Lock(ReadKind.Get(client, f.Key))
	f.OK(ErrorOf(client.GetReadWriteLock(f.Key).ForceUnlock(f.Ctx)))
	isData(f, ReadKind.Get(client, f.Key).Do(f.Ctx, func(context.Context) error { writeKey(f, write); return nil }))
	Equal(f, f.Redis().Int("PTTL", f.Key), -1)
}

// A script looks only at a sample of so many holders, and must still find the data before the key would go.
func dataAmongManyHolders(f *Fixture) {
	for _, k := range []Kind{ReadKind, Semaphore("large", 1000)} {
		client := f.Client()
		var holds []*leash.Hold
		for range 150 {
			holds = append(holds, f.Lock(k.Get(client, f.Key)))
		}
		write := appWrites[k.KeyType][0]
		writeKey(f, write)
		var last error
		for _, hold := range holds {
			last = hold.Unlock()
		}
		isData(f, last)
		// If a renewal has found the data first, the holds were lost, and are released in the background.
		f.Eventually("the holders to go", func() bool { return !strings.Contains(contentOf(f), "#") })
		Equal(f, f.Redis().Int("PTTL", f.Key), -1)
		holdsOnly(f, write)
	}
}

// The key has the TTL of the holder that has left, which ends well after the other's lease.
func dataAfterLaterHolder(f *Fixture) {
	client := f.Client()
	hold := f.Lock(client.GetSemaphore(f.Key, 2))
	time.Sleep(1500 * time.Millisecond)
	f.OK(client.GetSemaphore(f.Key, 2).Do(f.Ctx, Nothing))
	writeKey(f, keepTTL)
	isData(f, hold.Unlock())
	Equal(f, f.Redis().Int("PTTL", f.Key), -1)
}

func dataBeforeDowngrade(f *Fixture) {
	hold := f.Lock(f.Client().GetReadWriteLock(f.Key).WriteLock())
	writeKey(f, keepTTL)
	f.Is(ErrorOf(hold.Downgrade()), leash.ErrLost)
	f.Eventually("the TTL to go", func() bool { return f.Redis().Int("PTTL", f.Key) == -1 })
}

// That mutex has come after a forced unlock, and its lease ends with ours. Without its TTL it could be stuck for ever.
func foreignMutexKeepsItsTTL(f *Fixture) {
	hold := f.Lock(f.Client(leash.WithLease(time.Minute)).GetMutex(f.Key))
	writeKey(f, []string{"SET", "1", "EX", "60"})
	f.Is(hold.Unlock(), leash.ErrLost)
	Equal(f, f.Redis().Int("PTTL", f.Key) > 0, true)
}

// If the other holder has crashed, only the TTL can remove its permit.
func semaphoreWithoutItsTotalExpires(f *Fixture) {
	semaphore := f.Client().GetSemaphore(f.Key, 2)
	hold, _ := f.Lock(semaphore), f.Lock(semaphore)
	writeKey(f, []string{"ZREMRANGEBYSCORE", "-inf", "1000"})
	isData(f, hold.Unlock())
	Equal(f, f.Redis().Int("PTTL", f.Key) > 0, true)
}
