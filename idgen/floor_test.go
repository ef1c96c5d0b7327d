package idgen_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// connector opens a new client on the name "s", with Block(1), a layout, and the given options.
type connector func(...idgen.Option) *idgen.Generator

// inEachLayout runs test on an empty server for each way to store a sequence.
func inEachLayout(t *testing.T, test func(t *testing.T, connect connector, admin *redistest.Node)) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		for name, layout := range map[string]options{"plain": nil, "stepped": {idgen.Step(10), idgen.Offset(3)}, "striped": {idgen.Stripes(3)}} {
			t.Run(name, func(t *testing.T) {
				admin.Do("FLUSHDB")
				test(t, func(opts ...idgen.Option) *idgen.Generator {
					return open(t, url).GetIDGenerator("s", slices.Concat(layout, opts, options{idgen.Block(1)})...)
				}, admin)
			})
		}
	})
}

// wantBetween draws from every stripe.
func wantBetween(t *testing.T, low int64, ids *idgen.Generator, high int64) {
	t.Helper()
	for _, id := range draw(t, ids, 3) {
		wantRising(t, []int64{low, id, high})
	}
}

func wantCounting(t *testing.T, ids *idgen.Generator) {
	t.Helper()
	wantBetween(t, 0, ids, 1000)
}

func wantClock(t *testing.T, ids *idgen.Generator) {
	t.Helper()
	wantBetween(t, sixteenDigits, ids, 1<<53)
}

func TestWhatIsStoredWins(t *testing.T) {
	inEachLayout(t, func(t *testing.T, connect connector, admin *redistest.Node) {
		for _, creator := range []options{nil, {counts, idgen.ClockFloor()}} {
			wantClock(t, connect(creator...))
			for _, opts := range []options{nil, {counts}, {idgen.MustExist()}, {idgen.ClockFloor()}} {
				wantErr(t, connect(opts...).AdvanceTo(t.Context(), 5), nil)
				wantClock(t, connect(opts...))
			}
			wantErr(t, errOf(connect(idgen.Start(1<<53)).Next(t.Context())), leash.ErrInvalid)
			admin.Do("FLUSHDB")
		}
		for _, creator := range []idgen.Option{counts, idgen.MustExist()} {
			wantErr(t, connect(creator).AdvanceTo(t.Context(), 1), nil)
			wantErr(t, connect().AdvanceTo(t.Context(), 5), nil)
			wantCounting(t, connect())
			wantErr(t, errOf(connect(idgen.ClockFloor()).Next(t.Context())), idgen.ErrConflict)
			wantErr(t, connect(idgen.ClockFloor()).AdvanceTo(t.Context(), 1), idgen.ErrConflict)
			admin.Do("FLUSHDB")
		}
	})
}

func racingCreatorsAgree(t *testing.T, url string) {
	clients := together(6, func(int) []*leash.Client { return []*leash.Client{open(t, url)} })
	for round := range 30 {
		all := together(len(clients), func(i int) []int64 {
			opts := options{idgen.Stripes(1 + round%3), idgen.Block(1), counts}[:2+i%2]
			return draw(t, clients[i].GetIDGenerator(fmt.Sprint("floors", round), opts...), 3)
		})
		wantUnique(t, all)
		wantEqual(t, slices.Min(all) > sixteenDigits, slices.Max(all) > sixteenDigits)
	}
}

func TestALostCounterGoesOnFromTheClockUnlessAskedToCount(t *testing.T) {
	inEachLayout(t, func(t *testing.T, connect connector, admin *redistest.Node) {
		asked, unasked := connect(counts), connect()
		wantCounting(t, asked)
		wantCounting(t, unasked)
		admin.Do("FLUSHDB")
		wantClock(t, unasked)
		wantClock(t, asked)

		// Both have now seen it follow the clock, so neither starts to count.
		admin.Do("FLUSHDB")
		wantClock(t, asked)
		admin.Do("FLUSHDB")
		wantErr(t, asked.AdvanceTo(t.Context(), 1), nil)
		wantClock(t, connect(counts))

		// A new client with Start cannot know that. It is stopped as soon as one that knows meets its counter.
		admin.Do("FLUSHDB")
		wantCounting(t, connect(counts))
		wantErr(t, errOf(unasked.Next(t.Context())), idgen.ErrRewound)
		wantErr(t, errOf(connect(counts).Next(t.Context())), idgen.ErrRewound)
		wantErr(t, asked.AdvanceTo(t.Context(), 1), nil)
		wantBetween(t, sixteenDigits, unasked, 1<<53) // it counts on from that height
	})
}

func TestALostStripeGoesOnFromTheClockToo(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		for stripe, key := range stripeKeys() {
			admin.Do("FLUSHALL")
			client := open(t, url)
			wantCounting(t, client.GetIDGenerator("s", idgen.Stripes(3), idgen.Block(1), counts))
			admin.Do("DEL", key)
			for _, id := range draw(t, client.GetIDGenerator("s", idgen.Stripes(3), idgen.Block(1)), 6) {
				wantEqual(t, id > sixteenDigits, id%3 == int64(stripe))
			}
		}
	})
}

func TestTheClockDoesNotReplaceACounterThatWasAboveIt(t *testing.T) {
	inEachLayout(t, func(t *testing.T, connect connector, admin *redistest.Node) {
		const high = 1 << 60
		for _, meanwhile := range []func(){func() {}, func() { wantClock(t, connect()) }} {
			admin.Do("FLUSHDB")
			next(t, connect(idgen.Start(high)))
			survivor := connect()
			last := slices.Max(draw(t, survivor, 3))
			admin.Do("FLUSHDB")
			meanwhile()
			wantErr(t, errOf(survivor.Next(t.Context())), idgen.ErrRewound)
			wantErr(t, errOf(connect().Next(t.Context())), idgen.ErrRewound)
			wantErr(t, survivor.AdvanceTo(t.Context(), 1), nil)
			wantBetween(t, last, connect(), high+1000)
		}
	})
}

// The client may die before its record arrives. A clock-bound counter left at its mark would make all others wait for years.
func TestACountedMarkBeyondTheClockDoesNotStallTheOtherClients(t *testing.T) {
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	survivor := open(t, proxy.URL()).GetIDGenerator("n", idgen.Start(1<<60), idgen.Block(1))
	other := open(t, server.URL()).GetIDGenerator("n", idgen.Block(1))
	next(t, survivor)
	server.Do("FLUSHALL")
	wantClock(t, other)

	held, release := proxy.HoldRequest(scripts.Load("sequence/rewind").Source)
	refused := queue(t.Context(), survivor)
	<-held
	wantClock(t, other)
	release()
	wantErr(t, (<-refused).err, idgen.ErrRewound)
	wantErr(t, errOf(other.Next(t.Context())), idgen.ErrRewound)
}

func TestAStepTooLongForTheClockNeedsStart(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		opts := options{idgen.Step(2_000_000), idgen.Block(1)}
		ids := open(t, url).GetIDGenerator("n", opts...)
		wantErr(t, errOf(ids.Next(t.Context())), leash.ErrInvalid)
		wantErr(t, ids.AdvanceTo(t.Context(), 1), leash.ErrInvalid)
		wantEqual(t, next(t, open(t, url).GetIDGenerator("n", append(opts, counts)...)), 2_000_000)
		wantEqual(t, next(t, ids), 4_000_000)
		admin.Do("FLUSHALL")
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
	})
}

func TestAnAdoptedCounterCountsUntilItIsLost(t *testing.T) {
	inEachLayout(t, func(t *testing.T, connect connector, admin *redistest.Node) {
		admin.Do("SET", "s", "41")
		ids := connect()
		wantErr(t, ids.AdvanceTo(t.Context(), 1), nil)
		wantBetween(t, 41, ids, 100)
		admin.Do("FLUSHDB")
		wantErr(t, ids.AdvanceTo(t.Context(), 1), nil) // the call that adopted it, left in the program
		wantClock(t, connect())

		// A counter that no generator made is not taken for a rewind.
		admin.Do("FLUSHDB")
		survivor := connect()
		wantClock(t, survivor)
		admin.Do("FLUSHDB")
		admin.Do("SET", "s", "41")
		wantErr(t, errOf(survivor.Next(t.Context())), idgen.ErrConflict)
		wantEqual(t, admin.Text("GET", "s"), "41")
	})
}

func TestAdvanceToReachesTheBlocksOfAHandleWithClockFloor(t *testing.T) {
	server := redistest.Start(t)
	client := open(t, server.URL())
	ids := client.GetIDGenerator("n", idgen.ClockFloor(), idgen.Block(100))
	next(t, ids)
	now := clockOf(server.Node).UnixMicro()
	wantErr(t, client.GetIDGenerator("n").AdvanceTo(t.Context(), now), nil)
	wantRising(t, []int64{now - 1, next(t, ids)})
}
