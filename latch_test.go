package leash_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func TestLatch(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"releases every waiter":  latchReleasesEveryWaiter,
			"opens without messages": latchOpensWithoutMessages,
			"counts exactly":         latchCountsExactly,
		})
	})
}

func (f *fixture) setLatch(c *leash.Client, count int64) bool {
	f.Helper()
	set, err := c.GetCountDownLatch(f.name).TrySetCount(f.ctx, count)
	f.ok(err)
	return set
}

func (f *fixture) waitOnLatch(clients ...*leash.Client) chan error {
	results := make(chan error, 20*len(clients))
	for i := range cap(results) {
		go func() { results <- clients[i%len(clients)].GetCountDownLatch(f.name).Wait(f.ctx) }()
	}
	notYet(f, results)
	return results
}

func latchReleasesEveryWaiter(f *fixture) {
	client := f.client()
	latch := client.GetCountDownLatch(f.name)
	f.ok(latch.Wait(f.ctx))
	equal(f, f.setLatch(client, 2), true)
	equal(f, f.setLatch(client, 5), false)
	results := f.waitOnLatch(f.client(leash.WithoutRechecks()), f.client(leash.WithoutRechecks()))
	f.ok(latch.CountDown(f.ctx))
	notYet(f, results)
	f.ok(latch.CountDown(f.ctx))
	for range cap(results) {
		f.ok(receive(f, results))
	}
	f.ok(latch.CountDown(f.ctx))
	f.awaitNothingLeft()
}

func latchOpensWithoutMessages(f *fixture) {
	client := f.client()
	f.setLatch(client, 1)
	results := f.waitOnLatch(client)
	ctx, cancel := context.WithTimeout(f.ctx, aWhile)
	defer cancel()
	f.is(client.GetCountDownLatch(f.name).Wait(ctx), context.DeadlineExceeded)
	f.redis().Do("DEL", f.name)
	for range cap(results) {
		f.ok(receive(f, results))
	}
}

func latchCountsExactly(f *fixture) {
	client := f.client()
	latch := client.GetCountDownLatch(f.name)
	_, err := latch.TrySetCount(f.ctx, 0)
	f.is(err, leash.ErrInvalid)
	f.setLatch(client, math.MaxInt64)
	f.ok(latch.CountDown(f.ctx))
	count, err := latch.Count(f.ctx)
	f.ok(err)
	equal(f, count, math.MaxInt64-1)

	f.redis().Do("SET", f.name, "text")
	f.is(latch.CountDown(f.ctx), leash.ErrInvalid)
	f.is(latch.Wait(f.ctx), leash.ErrInvalid)
	equal(f, f.redis().Text("GET", f.name), "text")
}

func TestDistantWaitersSeeReusedLatchOpen(t *testing.T) {
	behindProxy(t, func(direct, f *fixture, proxy *redistest.Proxy) {
		client := direct.client()
		latch := client.GetCountDownLatch(f.name)
		f.setLatch(client, 1)
		distant := f.client().GetCountDownLatch(f.name)
		proxy.SetDelay(50 * time.Millisecond)
		for range 2 {
			f.redis().Do("DEL", keys.Opening(f.name))
			result := make(chan error, 1)
			go func() { result <- distant.Wait(f.ctx) }()
			f.awaitLatchWaiter()
			notYet(f, result)
			f.ok(latch.CountDown(f.ctx))
			equal(f, f.setLatch(client, 1), true)
			f.ok(receive(f, result))
		}
		ctx, cancel := context.WithTimeout(f.ctx, 5*aWhile)
		defer cancel()
		f.is(distant.Wait(ctx), context.DeadlineExceeded) // it came after that opening
	})
}

func (f *fixture) awaitLatchWaiter() {
	f.Helper()
	redistest.Eventually(f, "a waiter has looked", func() bool { return f.redis().Int("EXISTS", keys.Opening(f.name)) == 1 })
}

func TestLatchInAnotherDatabaseOpensNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, startStandalone(t))
	other := *f
	other.url += "/1"
	here, there := f.client(), other.client()
	f.setLatch(here, 1)
	equal(f, f.setLatch(there, 1), true)
	waiting, elsewhere := f.waitOnLatch(here), f.waitOnLatch(there)
	f.awaitLatchWaiter()
	f.ok(there.GetCountDownLatch(f.name).CountDown(f.ctx))
	f.ok(receive(f, elsewhere))
	notYet(f, waiting)
	f.ok(here.GetCountDownLatch(f.name).CountDown(f.ctx))
	f.ok(receive(f, waiting))
}
