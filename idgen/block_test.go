package idgen_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// reserved waits for fetches to end, and returns how many IDs the plain counter "n" has given out.
func reserved(v *Virtual) int {
	synctest.Wait()
	text, err := v.Mini.Get("n")
	v.OK(err)
	value, err := strconv.Atoi(text)
	v.OK(err)
	return value - 1
}

func TestBlocksGrowAndShrinkWithDemand(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		ids := v.Client().GetIDGenerator("n", counts)
		next(v, ids)
		Equal(v, reserved(v), 8)

		draw(v, ids, 999)
		const doubled = 8 + 16 + 32 + 64 + 128 + 256 + 512 + 1024
		Equal(v, reserved(v), doubled)

		for reserved(v) == doubled {
			draw(v, ids, 50)
			time.Sleep(time.Second)
		}
		Between(v, "the block after one of 1024, at 50 IDs a second,", reserved(v)-doubled, 1, 200)
	})
}

func TestTheNextBlockIsFetchedAheadAndHandlesShareIt(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		client := v.Client()
		for want := range int64(60) {
			Equal(v, next(v, client.GetIDGenerator("n", counts, idgen.Block(100))), want+1)
		}
		Equal(v, reserved(v), 200)

		v.Mini.SetError("LOADING Redis is loading the dataset in memory")
		ids := client.GetIDGenerator("n", counts, idgen.Block(100))
		Equal(v, draw(v, ids, 140)[139], 200)
		for _, err := range together(3, func(int) []error { return []error{ErrorOf(ids.Next(v.Ctx))} }) {
			v.Is(err, leash.ErrUnavailable)
		}
		v.Mini.SetError("")
		Equal(v, next(v, ids), 201)
	})
}

func TestAnIdleBlockIsDroppedButItsMarkIsNot(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		client := v.Client()
		ids := client.GetIDGenerator("n", counts, idgen.Block(100))
		for want := range int64(5) {
			Equal(v, next(v, ids), want+1)
			time.Sleep(25 * time.Second)
		}
		time.Sleep(2 * time.Minute)
		Equal(v, next(v, ids), 101)

		time.Sleep(5 * time.Minute)
		v.Mini.FlushAll()
		v.Is(ErrorOf(client.GetIDGenerator("n", counts).Next(v.Ctx)), idgen.ErrRewound)
	})
}

func TestACachedIDAllocatesNothing(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		client := v.Client()
		ids := client.GetIDGenerator("n", counts, idgen.Block(100_000))
		next(v, ids)
		Equal(v, testing.AllocsPerRun(1000, func() { _, _ = ids.Next(v.Ctx) }), 0)
		if n := testing.AllocsPerRun(1000, func() { _, _ = client.GetIDGenerator("n", counts, idgen.Block(100_000)).Next(v.Ctx) }); n > 1 {
			v.Errorf("a handle made per request costs %v allocations", n)
		}
	})
}

func TestEachFetchIsReportedAndTheObserverMayDraw(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		var mu sync.Mutex
		var events []leash.Event
		var ids *idgen.Generator
		var drawn atomic.Int64
		ids = v.Client(leash.WithObserver(func(_ context.Context, e leash.Event) {
			mu.Lock()
			events = append(events, e)
			first := len(events) == 1
			mu.Unlock()
			if first {
				drawn.Store(next(v, ids))
			}
		})).GetIDGenerator("n", counts, idgen.Block(1))
		Equal(v, next(v, ids), 1)
		v.Mini.FlushAll()
		v.Is(ErrorOf(ids.Next(v.Ctx)), idgen.ErrRewound)

		Equal(v, drawn.Load(), 2)
		Equal(v, len(events), 3)
		Equal(v, events[0].Op+" "+events[0].Kind+" "+events[0].Name, "reserve sequence n")
		v.OK(events[0].Err)
		v.Is(events[2].Err, idgen.ErrRewound)
	})
}

// waitingContext tells when a call has begun to wait on it.
type waitingContext struct {
	context.Context
	waiting chan struct{}
}

func (c waitingContext) Done() <-chan struct{} {
	close(c.waiting)
	return c.Context.Done()
}

type outcome struct {
	id  int64
	err error
}

// queue returns once a call of Next waits for a fetch.
func queue(ctx context.Context, ids *idgen.Generator) <-chan outcome {
	watched := waitingContext{ctx, make(chan struct{})}
	result := Go(func() outcome {
		id, err := ids.Next(watched)
		return outcome{id, err}
	})
	<-watched.waiting
	return result
}

// behindProxy returns a client for which "n" is set up, with 1 drawn.
func behindProxy(t *testing.T) (*Fixture, *leash.Client, *redistest.Proxy) {
	f := Standalone.New(t)
	proxy := f.Proxy()
	client := f.Open(proxy.URL())
	Equal(f, next(f, client.GetIDGenerator("n", counts, idgen.Block(1))), 1)
	return f, client, proxy
}

func TestACallerThatGivesUpDoesNotCancelTheFetch(t *testing.T) {
	f, client, proxy := behindProxy(t)
	ids, fetches := client.GetIDGenerator("n", counts, idgen.Block(100)), proxy.Count("EVALSHA")
	held, release := proxy.HoldReply("EVALSHA")
	ctx, cancel := context.WithCancel(f.Ctx)
	quitter := queue(ctx, ids)
	<-held
	stayer := queue(f.Ctx, ids)
	cancel()
	Equal(f, (<-quitter).err, context.Canceled)
	release()
	f.OK((<-stayer).err)
	Equal(f, fetches(), 1)
}

func TestBlockOfOneSharesARoundTripOnlyAmongEarlierCallers(t *testing.T) {
	f, client, proxy := behindProxy(t)
	ids, fetches := client.GetIDGenerator("n", counts, idgen.Block(1)), proxy.Count("EVALSHA")
	held, release := proxy.HoldReply("EVALSHA")
	first := queue(f.Ctx, ids)
	<-held
	Equal(f, next(f, f.Client().GetIDGenerator("n", counts, idgen.Block(1))), 3)
	second, third := queue(f.Ctx, ids), queue(f.Ctx, ids)
	release()
	Equal(f, [3]outcome{<-first, <-second, <-third}, [3]outcome{{id: 2}, {id: 4}, {id: 5}})
	Equal(f, fetches(), 2)
}

func TestALostReplyBecomesAGap(t *testing.T) {
	f, client, proxy := behindProxy(t)
	proxy.DropReply("EVALSHA")
	Equal(f, next(f, client.GetIDGenerator("n", counts, idgen.Block(1))), 3)
}

func TestCloseEndsAWaitingCall(t *testing.T) {
	f, client, proxy := behindProxy(t)
	proxy.BlackHole()
	plain := queue(f.Ctx, client.GetIDGenerator("n", counts))
	striped := queue(f.Ctx, client.GetIDGenerator("s", counts, idgen.Stripes(3)))
	f.OK(client.Close())
	f.Is((<-plain).err, leash.ErrClosed)
	f.Is((<-striped).err, leash.ErrClosed)
}

func TestABlockCountsOnlyOnceReplicasHaveIt(t *testing.T) {
	f := Standalone.New(t)
	replica := f.Server.AddReplica()
	client := f.Client(leash.WithReplicaAck(1, 500*time.Millisecond))
	all := []*idgen.Generator{
		client.GetIDGenerator("plain", counts, idgen.Block(1)),
		client.GetIDGenerator("striped", counts, idgen.Block(1), idgen.Stripes(2)),
		client.GetIDGenerator("clock", idgen.Block(1), idgen.ClockFloor()),
	}
	for _, ids := range all {
		next(f, ids)
	}
	Equal(f, replica.Text("GET", "plain"), "2")

	replica.Pause()
	for _, err := range together(len(all), func(i int) []error {
		return []error{ErrorOf(all[i].Next(f.Ctx)), all[i].AdvanceTo(f.Ctx, 1)}
	}) {
		f.Is(err, leash.ErrNotReplicated)
	}
	// A failover that loses the unacknowledged block is no rewind.
	f.Server.Do("SET", "plain", "2")
	replica.Resume()
	Equal(f, next(f, all[0]), 2)
}

// If a failover brought the first stripe's field back, a stripe that is lost later would count again from there.
func TestAStripeStaysPendingUntilReplicasKnowThatItIsNot(t *testing.T) {
	f := Standalone.New(t)
	replica := f.Server.AddReplica()
	ids := func() *idgen.Generator {
		return f.Client(leash.WithReplicaAck(1, 500*time.Millisecond)).GetIDGenerator("s", counts, idgen.Block(1), idgen.Stripes(3))
	}
	f.OK(ids().AdvanceTo(f.Ctx, 1))
	for _, key := range stripeKeys()[:2] {
		f.Server.Do("HSET", key, "pending:1", "1")
	}
	replica.Pause()
	for range 3 { // The later clients find the field gone from the first stripe, though no replica knows that.
		f.Is(ErrorOf(ids().Next(f.Ctx)), leash.ErrNotReplicated)
		Equal(f, f.Server.Int("HEXISTS", stripeKeys()[1], "pending:1"), 1)
	}
}
