package idgen_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// reserved waits for fetches to end, and returns how many IDs the plain counter "n" has given out.
func reserved(t *testing.T, server *miniredis.Miniredis) int {
	synctest.Wait()
	text, err := server.Get("n")
	wantErr(t, err, nil)
	value, err := strconv.Atoi(text)
	wantErr(t, err, nil)
	return value - 1
}

func TestBlocksGrowAndShrinkWithDemand(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		ids := connect().GetIDGenerator("n", counts)
		next(t, ids)
		wantEqual(t, reserved(t, server), 8)

		draw(t, ids, 999)
		const doubled = 8 + 16 + 32 + 64 + 128 + 256 + 512 + 1024
		wantEqual(t, reserved(t, server), doubled)

		for reserved(t, server) == doubled {
			draw(t, ids, 50)
			time.Sleep(time.Second)
		}
		if size := reserved(t, server) - doubled; size > 200 {
			t.Errorf("at 50 IDs a second, a block of 1024 was followed by one of %d", size)
		}
	})
}

func TestTheNextBlockIsFetchedAheadAndHandlesShareIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		client := connect()
		for want := range int64(60) {
			wantEqual(t, next(t, client.GetIDGenerator("n", counts, idgen.Block(100))), want+1)
		}
		wantEqual(t, reserved(t, server), 200)

		server.SetError("LOADING Redis is loading the dataset in memory")
		ids := client.GetIDGenerator("n", counts, idgen.Block(100))
		wantEqual(t, draw(t, ids, 140)[139], 200)
		for _, err := range together(3, func(int) []error { return []error{errOf(ids.Next(t.Context()))} }) {
			wantErr(t, err, leash.ErrUnavailable)
		}
		server.SetError("")
		wantEqual(t, next(t, ids), 201)
	})
}

func TestAnIdleBlockIsDroppedButItsMarkIsNot(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		client := connect()
		ids := client.GetIDGenerator("n", counts, idgen.Block(100))
		for want := range int64(5) {
			wantEqual(t, next(t, ids), want+1)
			time.Sleep(25 * time.Second)
		}
		time.Sleep(2 * time.Minute)
		wantEqual(t, next(t, ids), 101)

		time.Sleep(5 * time.Minute)
		server.FlushAll()
		wantErr(t, errOf(client.GetIDGenerator("n", counts).Next(t.Context())), idgen.ErrRewound)
	})
}

func TestACachedIDAllocatesNothing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		client, ctx := connect(), t.Context()
		ids := client.GetIDGenerator("n", counts, idgen.Block(100_000))
		next(t, ids)
		wantEqual(t, testing.AllocsPerRun(1000, func() { _, _ = ids.Next(ctx) }), 0)
		if n := testing.AllocsPerRun(1000, func() { _, _ = client.GetIDGenerator("n", counts, idgen.Block(100_000)).Next(ctx) }); n > 1 {
			t.Errorf("a handle made per request costs %v allocations", n)
		}
	})
}

func TestEachFetchIsReportedAndTheObserverMayDraw(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		var mu sync.Mutex
		var events []leash.Event
		var ids *idgen.Generator
		ids = connect(leash.WithObserver(func(_ context.Context, e leash.Event) {
			mu.Lock()
			events = append(events, e)
			first := len(events) == 1
			mu.Unlock()
			if first {
				wantEqual(t, next(t, ids), 2)
			}
		})).GetIDGenerator("n", counts, idgen.Block(1))
		wantEqual(t, next(t, ids), 1)
		server.FlushAll()
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)

		wantEqual(t, len(events), 3)
		wantEqual(t, events[0].Op+" "+events[0].Kind+" "+events[0].Name, "reserve sequence n")
		wantErr(t, events[0].Err, nil)
		wantErr(t, events[2].Err, idgen.ErrRewound)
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
	result, watched := make(chan outcome, 1), waitingContext{ctx, make(chan struct{})}
	go func() {
		id, err := ids.Next(watched)
		result <- outcome{id, err}
	}()
	<-watched.waiting
	return result
}

// behindProxy returns a client for which "n" is set up, with 1 drawn.
func behindProxy(t *testing.T) (*leash.Client, *redistest.Proxy, *redistest.Server) {
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	client := open(t, proxy.URL())
	wantEqual(t, next(t, client.GetIDGenerator("n", counts, idgen.Block(1))), 1)
	return client, proxy, server
}

func TestACallerThatGivesUpDoesNotCancelTheFetch(t *testing.T) {
	client, proxy, _ := behindProxy(t)
	ids, fetches := client.GetIDGenerator("n", counts, idgen.Block(100)), proxy.Count("EVALSHA")
	held, release := proxy.HoldReply("EVALSHA")
	ctx, cancel := context.WithCancel(t.Context())
	quitter := queue(ctx, ids)
	<-held
	stayer := queue(t.Context(), ids)
	cancel()
	wantEqual(t, (<-quitter).err, context.Canceled)
	release()
	wantErr(t, (<-stayer).err, nil)
	wantEqual(t, fetches(), 1)
}

func TestBlockOfOneSharesARoundTripOnlyAmongEarlierCallers(t *testing.T) {
	client, proxy, server := behindProxy(t)
	ids, fetches := client.GetIDGenerator("n", counts, idgen.Block(1)), proxy.Count("EVALSHA")
	held, release := proxy.HoldReply("EVALSHA")
	first := queue(t.Context(), ids)
	<-held
	wantEqual(t, next(t, open(t, server.URL()).GetIDGenerator("n", counts, idgen.Block(1))), 3)
	second, third := queue(t.Context(), ids), queue(t.Context(), ids)
	release()
	wantEqual(t, [3]outcome{<-first, <-second, <-third}, [3]outcome{{id: 2}, {id: 4}, {id: 5}})
	wantEqual(t, fetches(), 2)
}

func TestALostReplyBecomesAGap(t *testing.T) {
	client, proxy, _ := behindProxy(t)
	proxy.DropReply("EVALSHA")
	wantEqual(t, next(t, client.GetIDGenerator("n", counts, idgen.Block(1))), 3)
}

func TestCloseEndsAWaitingCall(t *testing.T) {
	client, proxy, _ := behindProxy(t)
	proxy.BlackHole()
	plain := queue(t.Context(), client.GetIDGenerator("n", counts))
	striped := queue(t.Context(), client.GetIDGenerator("s", counts, idgen.Stripes(3)))
	wantErr(t, client.Close(), nil)
	wantErr(t, (<-plain).err, leash.ErrClosed)
	wantErr(t, (<-striped).err, leash.ErrClosed)
}

func TestABlockCountsOnlyOnceReplicasHaveIt(t *testing.T) {
	server := redistest.Start(t)
	replica := server.AddReplica()
	client := open(t, server.URL(), leash.WithReplicaAck(1, 500*time.Millisecond))
	all := []*idgen.Generator{
		client.GetIDGenerator("plain", counts, idgen.Block(1)),
		client.GetIDGenerator("striped", counts, idgen.Block(1), idgen.Stripes(2)),
		client.GetIDGenerator("clock", idgen.Block(1), idgen.ClockFloor()),
	}
	for _, ids := range all {
		next(t, ids)
	}
	wantEqual(t, replica.Text("GET", "plain"), "2")

	replica.Pause()
	for _, err := range together(len(all), func(i int) []error {
		return []error{errOf(all[i].Next(t.Context())), all[i].AdvanceTo(t.Context(), 1)}
	}) {
		wantErr(t, err, leash.ErrNotReplicated)
	}
	// A failover that loses the unacknowledged block is no rewind.
	server.Do("SET", "plain", "2")
	replica.Resume()
	wantEqual(t, next(t, all[0]), 2)
}
