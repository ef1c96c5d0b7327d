package idgen_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// forgetAll has one client after another draw, with a loss of data before each. No client is left to remember anything.
func forgetAll(t *testing.T, url string, snapshot, lose func()) {
	issued := map[string][]int64{}
	use := func(count int) {
		client := open(t, url)
		for name, opts := range map[string]options{
			"new":         nil,
			"new single":  {idgen.Block(1)},
			"new stepped": {idgen.Step(10), idgen.Offset(3)},
			"new striped": {idgen.Step(2), idgen.Stripes(3)},
		} {
			ids, advanced := client.GetIDGenerator(name, opts...), client.GetIDGenerator(name+" advanced", opts...)
			wantErr(t, advanced.AdvanceTo(t.Context(), 5000), nil)
			batch, err := advanced.NextN(t.Context(), count)
			wantErr(t, err, nil)
			issued[name] = append(issued[name], draw(t, ids, count)...)
			issued[name+" advanced"] = append(issued[name+" advanced"], batch...)
		}
		wantErr(t, client.Close(), nil)
	}
	use(14)
	snapshot()
	use(1000)
	lose()
	use(1000)
	for _, ids := range issued {
		wantUnique(t, ids)
		wantRising(t, []int64{sixteenDigits, slices.Min(ids), slices.Max(ids), 1 << 53})
	}
}

// crash is kill -9 and a restart from the last snapshot.
func crash(server *redistest.Server) {
	server.Kill()
	time.Sleep(10 * time.Millisecond) // the clock promises nothing if a stale counter returns sooner
	server.Restart()
}

func TestANewNameRepeatsNoIDAfterACrash(t *testing.T) {
	t.Run("empty", func(t *testing.T) {
		server := redistest.Start(t)
		forgetAll(t, server.URL(), func() {}, server.Restart)
	})
	t.Run("older snapshot", func(t *testing.T) {
		server := redistest.Start(t)
		forgetAll(t, server.URL(), func() { server.Do("SAVE") }, func() { crash(server) })
	})
}

// surviveLoss calls snapshot early in the life of each kind of sequence, and lose later.
func surviveLoss(t *testing.T, url string, snapshot, lose func()) {
	ctx, survivor := t.Context(), open(t, url)
	counted := map[string]options{
		"loss plain":   {counts},
		"loss start":   {idgen.Start(1000), idgen.Block(1)},
		"loss stepped": {counts, idgen.Step(10), idgen.Offset(3)},
		"loss striped": {counts, idgen.Stripes(3), idgen.Block(5)},
	}
	floor := options{idgen.ClockFloor(), idgen.Stripes(2)}
	issued := map[string][]int64{}
	var orders []string
	use := func() {
		for name, opts := range counted {
			issued[name] = append(issued[name], draw(t, survivor.GetIDGenerator(name, opts...), 100)...)
		}
	}
	useClocks := func(ids *idgen.Generator, numbers *idgen.OrderNumbers) {
		issued["floor"] = append(issued["floor"], draw(t, ids, 100)...)
		orders = append(orders, draw(t, numbers, 5)...)
	}
	floored, numbered := survivor.GetIDGenerator("loss floor", floor...), survivor.GetOrderNumbers("loss orders")
	use()
	useClocks(floored, numbered)
	snapshot()
	for range 4 {
		use()
	}
	useClocks(floored, numbered)
	lose()

	newcomer := open(t, url)
	useClocks(newcomer.GetIDGenerator("loss floor", floor...), newcomer.GetOrderNumbers("loss orders"))
	useClocks(floored, numbered)
	wantUnique(t, issued["floor"])
	wantRising(t, orders)

	for name, opts := range counted {
		ids := survivor.GetIDGenerator(name, opts...)
		cached, err := drawUntilError(t, ids)
		wantErr(t, err, idgen.ErrRewound)
		for range 4 {
			wantErr(t, errOf(ids.Next(ctx)), idgen.ErrRewound)
		}
		// The record stops every other client: one with the same options, one with no Start, and one whose Start is high.
		high := append(slices.Clone(opts), idgen.Start(1<<40))
		for _, other := range []options{opts, opts[1:], high} {
			restarted := open(t, url).GetIDGenerator(name, other...)
			wantErr(t, errOf(restarted.Next(ctx)), idgen.ErrRewound)
		}
		wantErr(t, open(t, url).GetIDGenerator(name, opts...).AdvanceTo(ctx, 100), idgen.ErrRewound)
		wantErr(t, errOf(newcomer.GetIDGenerator(name, opts...).NextN(ctx, 3)), idgen.ErrRewound)

		all := slices.Concat(issued[name], cached)
		wantErr(t, ids.AdvanceTo(ctx, slices.Max(all)+1), nil)
		wantUnique(t, slices.Concat(all, draw(t, ids, 100), draw(t, newcomer.GetIDGenerator(name, opts...), 100)))
	}
}

func TestFlush(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		surviveLoss(t, url, func() {}, func() { admin.Do("FLUSHALL") })
	})
}

func TestRestartFromAnOlderSnapshot(t *testing.T) {
	server := redistest.Start(t)
	surviveLoss(t, server.URL(), func() { server.Do("SAVE") }, func() { crash(server) })
}

// This is the limit that docs/ids.md states: nothing stops a counted sequence until a client finds it lower than it has seen it.
func TestARestoreRepeatsCountedIDsUntilAClientNotices(t *testing.T) {
	server := redistest.Start(t)
	connect := func() *idgen.Generator {
		return open(t, server.URL()).GetIDGenerator("n", idgen.Block(1), idgen.MustExist())
	}
	a, b := connect(), connect()
	wantErr(t, a.AdvanceTo(t.Context(), 1), nil)
	wantEqual(t, next(t, a), 1)
	server.Do("SAVE")
	wantEqual(t, fmt.Sprint(draw(t, b, 2)), "[2 3]")
	server.Restart()

	wantEqual(t, next(t, a), 2)
	wantErr(t, errOf(b.Next(t.Context())), idgen.ErrRewound)
	wantErr(t, errOf(a.Next(t.Context())), idgen.ErrRewound)
}

func TestAStripeNotYetUsedDoesNotHideAFlush(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		opts := options{counts, idgen.Stripes(3), idgen.Block(1)}
		next(t, open(t, url).GetIDGenerator("n", opts...))
		ids := open(t, url).GetIDGenerator("n", opts...)
		next(t, ids)
		admin.Do("FLUSHALL")
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
		wantEqual(t, len(admin.Keys()), 3)
		for _, key := range admin.Keys() {
			wantEqual(t, strings.HasPrefix(admin.Text("HGET", key, "next"), "rewound from "), true)
		}
	})
}

func TestAnotherClientMayMendARewind(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		ids, mender := open(t, url).GetIDGenerator("n", counts, idgen.Block(1)), open(t, url).GetIDGenerator("n", counts)
		draw(t, ids, 10)
		admin.Do("FLUSHALL")
		wantErr(t, mender.AdvanceTo(t.Context(), 10), nil)
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
		wantErr(t, mender.AdvanceTo(t.Context(), 10), idgen.ErrRewound)
		wantErr(t, mender.AdvanceTo(t.Context(), 11), nil)
		wantEqual(t, next(t, ids), 11)
	})
}

func TestNoFalseAlarmUnderConcurrency(t *testing.T) {
	url := redistest.Start(t).URL()
	for _, stripes := range []int{1, 3} {
		wantUnique(t, together(3, func(int) []int64 {
			client := open(t, url)
			return together(6, func(i int) (mine []int64) {
				ids := client.GetIDGenerator(fmt.Sprint(stripes), counts, idgen.Stripes(stripes), idgen.Block(1+i%3))
				for range 10 {
					mine = append(mine, draw(t, ids, 10)...)
					if err := ids.AdvanceTo(t.Context(), slices.Max(mine)+20); err != nil {
						t.Error(err)
					}
				}
				return mine
			})
		}))
	}
}

func TestMustExist(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		for _, opts := range []options{nil, {idgen.Step(2)}, {idgen.Stripes(3)}, {idgen.ClockFloor()}} {
			opts = append(opts, idgen.MustExist(), idgen.Block(1))
			ids := open(t, url).GetIDGenerator("n", opts...)
			wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrMissing)
			wantErr(t, ids.AdvanceTo(t.Context(), 100), nil)
			wantRising(t, []int64{99, slices.Min(draw(t, open(t, url).GetIDGenerator("n", opts...), 3))})

			admin.Do("FLUSHALL")
			wantErr(t, errOf(open(t, url).GetIDGenerator("n", opts...).Next(t.Context())), idgen.ErrMissing)
			wantEqual(t, len(admin.Keys()), 0)
			wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrMissing)
			err := errOf(open(t, url).GetIDGenerator("n", opts...).Next(t.Context()))
			wantErr(t, err, idgen.ErrMissing)
			wantEqual(t, errors.Is(err, idgen.ErrRewound), opts[0] != idgen.ClockFloor())
			admin.Do("FLUSHALL")
		}
	})
}

func TestMustExistTellsAConflictFromAMissingStripe(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		client := open(t, url)
		next(t, client.GetIDGenerator("striped", idgen.Stripes(3)))
		admin.Do("SET", "spring", "41")
		admin.Do("SET", "lock", "token", "PX", "600000")
		for name, want := range map[string]error{
			"striped": idgen.ErrConflict, "spring": idgen.ErrConflict, "lock": leash.ErrInvalid, "absent": idgen.ErrMissing,
		} {
			// With so many stripes, the first turn seldom falls on the one that has the definition.
			wantErr(t, errOf(client.GetIDGenerator(name, idgen.Stripes(256), idgen.MustExist()).Next(t.Context())), want)
		}
	})
}

// stripeKeys are the counters of the name "s" with three stripes.
func stripeKeys() []string {
	all := []string{"s"}
	for i := 1; i < 3; i++ {
		all = append(all, keys.InSlot(fmt.Sprint("s:leash:stripe:", i, ":"), (keys.Slot("s")+i*keys.Slots/3)%keys.Slots))
	}
	return all
}

// loseEachStripe has lose take one counter at a time, or set it back, while the others stay as they are.
func loseEachStripe(t *testing.T, url string, lose func(key string)) {
	connect := func(opts ...idgen.Option) *idgen.Generator {
		return open(t, url).GetIDGenerator("s", append(opts, idgen.Stripes(3), idgen.Block(1))...)
	}
	var all []int64
	for _, key := range stripeKeys() {
		survivor := connect(counts)
		all = append(all, draw(t, survivor, 30)...)
		lose(key)
		rest, err := drawUntilError(t, survivor)
		wantErr(t, err, idgen.ErrRewound)
		for range 10 { // each begins at a random stripe
			wantErr(t, errOf(connect().Next(t.Context())), idgen.ErrRewound)
		}
		all = append(all, rest...)
		wantErr(t, connect().AdvanceTo(t.Context(), slices.Max(all)+3), nil)
		all = append(all, draw(t, survivor, 3)...)
	}
	wantRising(t, []int64{slices.Max(all), sixteenDigits})
	wantUnique(t, all)
}

func TestOneStripeStopsThemAll(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		loseEachStripe(t, url, func(key string) { admin.Do("DEL", key) })
		admin.Do("FLUSHALL")
		loseEachStripe(t, url, func(key string) { admin.Do("HSET", key, "next", "7") })
	})
}

// No client that has seen the lost stripes is left, and each of them was far ahead of the others.
func TestAShardThatLosesItsDataRepeatsNoID(t *testing.T) {
	cluster := redistest.StartCluster(t, 3, 0)
	connect := func(opts ...idgen.Option) *idgen.Generator {
		return open(t, cluster.URL()).GetIDGenerator("s", append(opts, idgen.Stripes(3), idgen.Block(1))...)
	}
	for _, lost := range [][]int64{{0}, {1}, {2}, {1, 2}, {0, 2}} {
		for _, advances := range []bool{false, true} {
			for _, master := range cluster.Servers {
				master.Do("FLUSHALL")
			}
			var all []int64
			for ids := connect(counts); len(all) < 300; {
				all = append(all, next(t, ids))
				if slices.Contains(lost, (all[len(all)-1]+1)%3) { // the next reservation is from a stripe that will be lost
					batch, err := ids.NextN(t.Context(), 50)
					wantErr(t, err, nil)
					all = append(all, batch...)
				}
			}
			for _, stripe := range lost {
				cluster.MasterOf(stripeKeys()[stripe]).Do("FLUSHALL")
			}
			if advances {
				wantErr(t, connect().AdvanceTo(t.Context(), 1), nil)
			}
			later := draw(t, connect(), 30)
			wantUnique(t, append(all, later...))
			allRaised := advances && lost[0] == 0 // AdvanceTo brings every stripe to where the first one stands
			for _, id := range later {
				wantEqual(t, id > sixteenDigits, allRaised || slices.Contains(lost, id%3))
			}
		}
	}
}

func TestALostStripeThatTheClockCannotReplaceIsARewind(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		for _, opts := range []options{{idgen.Start(1 << 60), idgen.Step(1)}, {counts, idgen.Step(1_000_000)}} {
			admin.Do("FLUSHALL")
			opts = append(opts, idgen.Stripes(3), idgen.Block(1))
			draw(t, open(t, url).GetIDGenerator("s", opts...), 3)
			admin.Do("DEL", stripeKeys()[1])
			unasked := open(t, url).GetIDGenerator("s", opts[1:]...)
			wantErr(t, unasked.AdvanceTo(t.Context(), 1), leash.ErrInvalid)
			wantErr(t, errOf(drawUntilError(t, open(t, url).GetIDGenerator("s", opts[1:]...))), idgen.ErrRewound)
		}
	})
}

// The name's creator stops before it has made stripe 1, or before it has recorded that in stripe 0.
func TestAStripeThatWasNeverUsedCountsUntilItIsLost(t *testing.T) {
	server := redistest.Start(t)
	connect := func(url string, opts ...idgen.Option) *idgen.Generator {
		return open(t, url).GetIDGenerator("s", append(opts, idgen.Stripes(3), idgen.Block(1))...)
	}
	for _, stopsAt := range []string{stripeKeys()[1], "HDEL"} {
		server.Do("FLUSHALL")
		proxy := redistest.NewProxy(t, server.Addr)
		held, _ := proxy.HoldRequest(stopsAt)
		creator := open(t, proxy.URL())
		var creating sync.WaitGroup
		creating.Go(func() { _ = creator.GetIDGenerator("s", counts, idgen.Stripes(3)).AdvanceTo(t.Context(), 1) })
		redistest.Eventually(t, "the creator to send "+stopsAt, func() bool {
			select {
			case <-held:
				return true
			default:
				return false
			}
		})
		wantErr(t, creator.Close(), nil)
		creating.Wait()

		wantCounting(t, connect(server.URL()))
		server.Do("DEL", stripeKeys()[1])
		for _, id := range draw(t, connect(server.URL()), 3) {
			wantEqual(t, id > sixteenDigits, id%3 == 1)
		}
	}
}

func TestAClientWithStartMakesALostStripeCountAgain(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		opts := options{counts, idgen.Stripes(3), idgen.Block(1)}
		wantCounting(t, open(t, url).GetIDGenerator("s", opts...))
		admin.Do("DEL", stripeKeys()[1])
		wantCounting(t, open(t, url).GetIDGenerator("s", opts...))
	})
}

func TestALateRecordDoesNotUndoAdvanceTo(t *testing.T) {
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	for _, opts := range []options{{counts, idgen.Block(1)}, {counts, idgen.Block(1), idgen.Step(2)}} {
		ids, mender := open(t, proxy.URL()).GetIDGenerator("n", opts...), open(t, server.URL()).GetIDGenerator("n", opts...)
		server.Do("FLUSHALL")
		draw(t, ids, 10)
		server.Do("FLUSHALL")
		held, release := proxy.HoldRequest(scripts.Load("sequence/rewind").Source)
		refused := queue(t.Context(), ids)
		<-held
		wantErr(t, mender.AdvanceTo(t.Context(), 100), nil)
		release()
		wantErr(t, (<-refused).err, idgen.ErrRewound)
		wantEqual(t, next(t, ids), 100)
	}
}

func TestTheRecordKeepsTheGreatestHeight(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, admin *redistest.Node) {
		connect := func() *idgen.Generator { return open(t, url).GetIDGenerator("n", counts, idgen.Block(1)) }
		low, high := connect(), connect()
		wantEqual(t, next(t, low)+next(t, high), 3)
		admin.Do("DEL", "n", "{n}:allocation")
		for _, ids := range []*idgen.Generator{low, high, low} {
			wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
		}
		wantErr(t, errOf(open(t, url).GetIDGenerator("n", idgen.ClockFloor()).Next(t.Context())), idgen.ErrConflict)
		wantKept(t, open(t, url).GetAtomicLong("n"))
		wantErr(t, low.AdvanceTo(t.Context(), 2), idgen.ErrRewound)
		wantErr(t, low.AdvanceTo(t.Context(), 3), nil)
		wantEqual(t, next(t, connect()), 3)
	})
}

// No other client may draw between the request that finds a rewind and the one that copies it to the other stripes.
func TestTheReservationThatFindsARewindRecordsIt(t *testing.T) {
	client, proxy, server := behindProxy(t)
	server.Do("SET", "n", "1")
	held, release := proxy.HoldRequest(scripts.Load("sequence/rewind").Source)
	refused := queue(t.Context(), client.GetIDGenerator("n"))
	<-held
	wantErr(t, errOf(open(t, server.URL()).GetIDGenerator("n").Next(t.Context())), idgen.ErrRewound)
	release()
	wantErr(t, (<-refused).err, idgen.ErrRewound)
}

func TestReplacingALostCounterDoesNotHideThatAnotherClientStartedItAgain(t *testing.T) {
	client, proxy, server := behindProxy(t)
	server.Do("FLUSHALL")
	held, release := proxy.HoldRequest(scripts.Load("sequence/advance").SHA)
	refused := queue(t.Context(), client.GetIDGenerator("n"))
	<-held
	wantErr(t, open(t, server.URL()).GetIDGenerator("n", counts).AdvanceTo(t.Context(), 1), nil)
	release()
	wantErr(t, (<-refused).err, idgen.ErrRewound)
}

func TestAStripeIsNotMadeFromAFirstOneThatWentBack(t *testing.T) {
	server := redistest.Start(t)
	connect := func() *idgen.Generator {
		return open(t, server.URL()).GetIDGenerator("s", counts, idgen.Stripes(3), idgen.Block(1))
	}
	ids := connect()
	next(t, ids)
	redistest.Eventually(t, "a client that has seen only the first stripe", func() bool {
		ids = connect()
		return next(t, ids)%3 == 0
	})
	server.Do("HSET", "s", "next", "1")
	server.Do("DEL", stripeKeys()[1])
	wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
}
