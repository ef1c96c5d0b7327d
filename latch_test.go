package leash_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
)

func TestLatch(t *testing.T) {
	RunOn(t, setups, Tests{
		"releases every waiter":  latchReleasesEveryWaiter,
		"opens without messages": latchOpensWithoutMessages,
		"counts exactly":         latchCountsExactly,
	})
}

func setLatch(f *Fixture, c *leash.Client, count int64) bool {
	f.Helper()
	set, err := c.GetCountDownLatch(f.Key).TrySetCount(f.Ctx, count)
	f.OK(err)
	return set
}

func waitOnLatch(f *Fixture, clients ...*leash.Client) chan error {
	results := make(chan error, 20*len(clients))
	for i := range cap(results) {
		go func() { results <- clients[i%len(clients)].GetCountDownLatch(f.Key).Wait(f.Ctx) }()
	}
	NotYet(f, results)
	return results
}

func latchReleasesEveryWaiter(f *Fixture) {
	client := f.Client()
	latch := client.GetCountDownLatch(f.Key)
	f.OK(latch.Wait(f.Ctx))
	Equal(f, setLatch(f, client, 2), true)
	Equal(f, setLatch(f, client, 5), false)
	results := waitOnLatch(f, f.Client(leash.WithoutRechecks()), f.Client(leash.WithoutRechecks()))
	f.OK(latch.CountDown(f.Ctx))
	NotYet(f, results)
	f.OK(latch.CountDown(f.Ctx))
	for range cap(results) {
		f.OK(Receive(f, results))
	}
	f.OK(latch.CountDown(f.Ctx))
	f.AwaitNothingLeft()
}

func latchOpensWithoutMessages(f *Fixture) {
	client := f.Client()
	setLatch(f, client, 1)
	results := waitOnLatch(f, client)
	ctx := f.Within(f.Ctx, AWhile)
	f.Is(client.GetCountDownLatch(f.Key).Wait(ctx), context.DeadlineExceeded)
	f.Redis().Do("DEL", f.Key)
	for range cap(results) {
		f.OK(Receive(f, results))
	}
}

func latchCountsExactly(f *Fixture) {
	client := f.Client()
	latch := client.GetCountDownLatch(f.Key)
	f.Is(ErrorOf(latch.TrySetCount(f.Ctx, 0)), leash.ErrInvalid)
	for _, beyond := range []string{"9223372036854775808", "-9223372036854775809", strings.Repeat("9", 400)} {
		f.Redis().Do("SET", f.Key, beyond)
		f.Is(ErrorOf(latch.Count(f.Ctx)), leash.ErrInvalid)
	}
	f.Redis().Do("DEL", f.Key)
	setLatch(f, client, math.MaxInt64)
	f.OK(latch.CountDown(f.Ctx))
	count, err := latch.Count(f.Ctx)
	f.OK(err)
	Equal(f, count, math.MaxInt64-1)

	f.Redis().Do("SET", f.Key, "text")
	f.Is(latch.CountDown(f.Ctx), leash.ErrInvalid)
	f.Is(latch.Wait(f.Ctx), leash.ErrInvalid)
	Equal(f, f.Redis().Text("GET", f.Key), "text")
}

func TestDistantWaitersSeeReusedLatchOpen(t *testing.T) {
	OnEach(t, SingleServers, func(f *Fixture) {
		proxy := f.Proxy()
		client := f.Client()
		latch := client.GetCountDownLatch(f.Key)
		setLatch(f, client, 1)
		distant := f.Open(proxy.URL()).GetCountDownLatch(f.Key)
		proxy.SetDelay(50 * time.Millisecond)
		for range 2 {
			f.Redis().Do("DEL", keys.Opening(f.Key))
			result := Go(func() error { return distant.Wait(f.Ctx) })
			awaitLatchWaiter(f)
			NotYet(f, result)
			f.OK(latch.CountDown(f.Ctx))
			Equal(f, setLatch(f, client, 1), true)
			f.OK(Receive(f, result))
		}
		ctx := f.Within(f.Ctx, 5*AWhile)
		f.Is(distant.Wait(ctx), context.DeadlineExceeded) // it came after that opening
	})
}

func awaitLatchWaiter(f *Fixture) {
	f.Helper()
	f.Eventually("a waiter has looked", func() bool { return f.Redis().Int("EXISTS", keys.Opening(f.Key)) == 1 })
}

func TestLatchInAnotherDatabaseOpensNothing(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	here, there := f.Client(), f.Open(f.URL+"/1")
	setLatch(f, here, 1)
	Equal(f, setLatch(f, there, 1), true)
	waiting, elsewhere := waitOnLatch(f, here), waitOnLatch(f, there)
	awaitLatchWaiter(f)
	f.OK(there.GetCountDownLatch(f.Key).CountDown(f.Ctx))
	f.OK(Receive(f, elsewhere))
	NotYet(f, waiting)
	f.OK(here.GetCountDownLatch(f.Key).CountDown(f.Ctx))
	f.OK(Receive(f, waiting))
}
