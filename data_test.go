package leash_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
)

// holding is a way to run work while a key is held, with the type of that key.
type holding struct {
	keyType string
	do      func(f *fixture, c *leash.Client, work func(context.Context) error) error
}

func holdings() map[string]holding {
	all := map[string]holding{
		"read": {"hash", func(f *fixture, c *leash.Client, work func(context.Context) error) error {
			return f.reader(c).Do(f.ctx, work)
		}},
		"exported": {"hash", func(f *fixture, c *leash.Client, work func(context.Context) error) error {
			return c.GetLock(f.name).Do(f.ctx, func(ctx context.Context) error {
				exported, err := leash.Export(ctx, f.name)
				return errors.Join(err, c.GetLock(f.name).Do(f.imported(c, exported), work))
			})
		}},
		"once": {"hash", func(f *fixture, c *leash.Client, work func(context.Context) error) error {
			_, err := c.GetOnce(f.name, time.Minute).Do(f.ctx, func(ctx context.Context) ([]byte, error) { return nil, work(ctx) })
			return err
		}},
		"election": {"hash", func(f *fixture, c *leash.Client, work func(context.Context) error) error {
			return c.GetElection(f.name).Run(f.ctx, "pod", work)
		}},
	}
	for name, k := range kinds {
		keyType := "hash"
		if k.permits > 0 {
			keyType = "zset"
		} else if name == "mutex" {
			keyType = "string"
		}
		all[name] = holding{keyType, func(f *fixture, c *leash.Client, work func(context.Context) error) error {
			return k.get(c, f.name).Do(f.ctx, work)
		}}
	}
	return all
}

// appWrites are what an application may do to a key of each type. The key itself is left out.
var appWrites = map[string][][]string{
	"hash":   {{"HSET", "status", "paid"}, {"HSET", "sku:1", "2"}, {"HSET", "id", "42"}, {"HSET", "mode", "express"}, {"HSET", "size", "3"}, {"HSET", "term", "2028"}, {"SET", "paid"}},
	"zset":   {{"ZADD", "5", "ann"}, {"ZADD", "-5", "ann"}, {"ZADD", "9000000000000", "ann"}, {"SET", "paid"}},
	"string": {{"SET", "paid"}, {"APPEND", "paid"}},
}

func TestApplicationData(t *testing.T) {
	tests := map[string]func(*fixture){
		"a mutex's ForceUnlock": mutexForcesOnlyTokens, "kinds refuse each other": kindsRefuseEachOther,
		"beside a result or a debt": dataBesideResultOrDebt, "among many holders": dataAmongManyHolders,
		"after a forced reader": dataAfterForcedReader,
	}
	for name, h := range holdings() {
		tests[name+"/written in a hold"] = h.keepsWhatWorkWrote
		tests[name+"/found by a renewal"] = h.renewalKeepsData
		tests[name+"/there before"] = h.refusesExpiringData
	}
	onEveryServer(t, func(t *testing.T, s server) { runAll(t, s, tests) })
}

func (f *fixture) write(command []string) {
	f.redis().Do(slices.Insert(slices.Clone(command), 1, f.name)...)
}

// isData requires the error that tells of the mistake.
func (f *fixture) isData(err error) {
	f.Helper()
	if f.is(err, leash.ErrInvalid); !strings.Contains(err.Error(), "name is its key") {
		f.Fatalf("%q does not name the cause", err)
	}
}

// content returns what the key holds, as text.
func (f *fixture) content() string {
	switch f.redis().Text("TYPE", f.name) {
	case "hash":
		return fmt.Sprint(f.redis().Hash(f.name))
	case "zset":
		return fmt.Sprint(f.redis().Strings("ZRANGE", f.name, "0", "-1"))
	}
	return f.redis().Text("GET", f.name)
}

// holdsOnly requires that the key has what the command wrote and no more, and deletes it.
func (f *fixture) holdsOnly(write []string) {
	f.Helper()
	got := f.content()
	f.redis().Do("DEL", f.name)
	f.write(write)
	equal(f, got, f.content())
	f.redis().Do("DEL", f.name)
}

func (h holding) keepsWhatWorkWrote(f *fixture) {
	for _, write := range appWrites[h.keyType] {
		f.Log(write)
		f.isData(h.do(f, f.client(), func(context.Context) error { f.write(write); return nil }))
		equal(f, f.redis().Int("PTTL", f.name), -1)
		f.holdsOnly(write)
	}
	if h.keyType != "zset" {
		write := appWrites[h.keyType][0]
		f.isData(h.do(f, f.client(), func(context.Context) error { f.write(write); f.write([]string{"EXPIRE", "3600"}); return nil }))
		equal(f, f.redis().Int("PTTL", f.name) > 3_000_000, true) // that TTL is the application's
		f.holdsOnly(write)
	}
}

// The data must be safe before the Unlock, which a holder that crashes never makes.
func (h holding) renewalKeepsData(f *fixture) {
	for _, write := range [][]string{appWrites[h.keyType][0], appWrites[h.keyType][len(appWrites[h.keyType])-1]} {
		client := f.client(leash.WithLease(shortLease))
		f.isData(h.do(f, client, func(ctx context.Context) error {
			f.write(write)
			receive(f, ctx.Done())
			f.isData(context.Cause(ctx))
			equal(f, f.redis().Int("PTTL", f.name), -1)
			return nil
		}))
		f.ok(client.Close()) // which waits for the clean-up
		equal(f, f.redis().Int("PTTL", f.name), -1)
		f.holdsOnly(write)
	}
}

func (h holding) refusesExpiringData(f *fixture) {
	client := f.client()
	for _, write := range [][]string{
		{"HSET", "apples", "2"}, {"HSET", "sku:1", "2"}, {"HSET", "item#1.2", "2"}, {"HSET", "mode", "read", "pages", "2"},
		{"HSET", "kind", "once", "size", "3"}, {"HSET", "kind", "election", "term", "2028"}, {"ZADD", "1", "ann"},
	} {
		f.Log(write)
		f.write(write)
		f.write([]string{"EXPIRE", "3600"})
		before := f.content()
		f.isData(h.do(f, client, func(context.Context) error { return nil }))
		for _, k := range kinds {
			f.isData(errorOf(k.admin(client, f.name).ForceUnlock(f.ctx)))
			f.isData(errorOf(k.admin(client, f.name).Status(f.ctx)))
		}
		f.isData(errorOf(client.GetOnce(f.name, time.Hour).Forget(f.ctx)))
		equal(f, f.content(), before)
		equal(f, f.redis().Int("PTTL", f.name) > 3_000_000, true)
		f.redis().Do("DEL", f.name)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func mutexForcesOnlyTokens(f *fixture) {
	mutex := f.client().GetMutex(f.name)
	for _, data := range []string{"41", "-9223372036854775808", "3.14159265358979323846", "hunter2", `{"user":"ann","cart":[1,2,3]}`} {
		f.redis().Do("SET", f.name, data, "EX", "3600")
		f.isData(errorOf(mutex.ForceUnlock(f.ctx)))
		equal(f, f.redis().Text("GET", f.name), data)
	}
	// As redsync, redislock and most hand-written locks make them.
	for _, token := range []string{"q1w2e3r4t5y6u7i8o9p+/A==", "q1w2e3r4t5y6u7i8o9p-_A my metadata", "3f1c2a9e-0000-4000-8000-00000000abcd"} {
		f.redis().Do("SET", f.name, token, "EX", "3600")
		f.ok(errorOf(mutex.ForceUnlock(f.ctx)))
		equal(f, f.redis().Int("EXISTS", f.name), 0)
	}
}

// A waiter of the holder's kind stands in the queue, which all kinds of one name share.
func kindsRefuseEachOther(f *fixture) {
	layouts := func(c *leash.Client) [][]leash.Locker {
		return [][]leash.Locker{{c.GetLock(f.name)}, {f.writer(c), f.reader(c)}, {c.GetMutex(f.name)}, {c.GetSemaphore(f.name, 1)}}
	}
	home, away := f.client(), f.client()
	for i, lockers := range layouts(home) {
		for _, locker := range lockers {
			hold := f.lock(f.ctx, locker)
			waiting := begin(f.ctx, layouts(away)[i][0])
			f.awaitQueue(1)
			for _, c := range []*leash.Client{home, away} {
				for _, other := range slices.Concat(slices.Delete(layouts(c), i, i+1)...) {
					f.is(receive(f, begin(f.ctx, other)).err, leash.ErrInvalid)
				}
				latch := c.GetCountDownLatch(f.name)
				for _, err := range []error{latch.CountDown(f.ctx), errorOf(latch.TrySetCount(f.ctx, 1)), errorOf(latch.Count(f.ctx)), latch.Wait(f.ctx)} {
					f.is(err, leash.ErrInvalid)
					equal(f, errors.Is(err, leash.ErrUnknownOutcome), false)
				}
			}
			f.ok(hold.Unlock())
			f.ok(f.granted(waiting).Unlock())
		}
	}
}

// Nobody holds these keys when the application writes, so it is the next call that finds the data.
func dataBesideResultOrDebt(f *fixture) {
	client, write := f.client(), appWrites["hash"][0]
	job := client.GetOnce(f.name, time.Hour)
	run := func() error {
		return errorOf(job.Do(f.ctx, func(context.Context) ([]byte, error) { return []byte("page"), nil }))
	}
	forget := func() error { return errorOf(job.Forget(f.ctx)) }
	allow := func() error { return errorOf(client.GetRateLimiter(f.name, 1, time.Hour).Allow(f.ctx)) }
	for _, calls := range [][2]func() error{{run, run}, {run, forget}, {allow, allow}} {
		f.ok(calls[0]())
		f.write(write)
		f.isData(calls[1]())
		equal(f, f.redis().Int("PTTL", f.name), -1)
		f.holdsOnly(write)
	}
}

// A forced lock leaves its readers' deadlines behind, so their number says nothing of the fields.
func dataAfterForcedReader(f *fixture) {
	client, write := f.client(), appWrites["hash"][0]
	f.lock(f.ctx, f.reader(client))
	f.ok(errorOf(client.GetReadWriteLock(f.name).ForceUnlock(f.ctx)))
	f.isData(f.reader(client).Do(f.ctx, func(context.Context) error { f.write(write); return nil }))
	equal(f, f.redis().Int("PTTL", f.name), -1)
}

// A script looks only at a sample of so many holders, and must still find the data before the key would go.
func dataAmongManyHolders(f *fixture) {
	client := f.client()
	for keyType, locker := range map[string]leash.Locker{"hash": f.reader(client), "zset": client.GetSemaphore(f.name, 1000)} {
		var holds []*leash.Hold
		for range 150 {
			holds = append(holds, f.lock(f.ctx, locker))
		}
		write := appWrites[keyType][0]
		f.write(write)
		var last error
		for _, hold := range holds {
			last = hold.Unlock()
		}
		f.isData(last)
		equal(f, f.redis().Int("PTTL", f.name), -1)
		f.holdsOnly(write)
	}
}
