package idgen_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// surviveLoss calls snapshot early in the life of each kind of sequence, and lose later.
func surviveLoss(t *testing.T, url string, snapshot, lose func()) {
	ctx, survivor := t.Context(), open(t, url)
	counted := map[string]options{
		"loss plain":   nil,
		"loss start":   {idgen.Start(1000), idgen.Block(1)},
		"loss stepped": {idgen.Step(10), idgen.Offset(3)},
		"loss striped": {idgen.Stripes(3), idgen.Block(5)},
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
	surviveLoss(t, server.URL(), func() { server.Do("SAVE") }, func() {
		server.Kill()
		time.Sleep(10 * time.Millisecond) // the floor promises nothing for a quicker return
		server.Restart()
	})
}

// This is the limit that docs/ids.md states: a client knows only how high it has seen the counter itself.
func TestARestoreRepeatsIDsAmongLongLivedClients(t *testing.T) {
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

	wantErr(t, errOf(b.Next(t.Context())), idgen.ErrRewound)
	wantEqual(t, fmt.Sprint(draw(t, a, 2)), "[2 3]")
	wantEqual(t, next(t, b), 4) // the counter is back at the height that b saw
}

func TestAStripeNotYetUsedDoesNotHideAFlush(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		opts := options{idgen.Stripes(3), idgen.Block(1)}
		next(t, open(t, url).GetIDGenerator("n", opts...))
		ids := open(t, url).GetIDGenerator("n", opts...)
		next(t, ids)
		admin.Do("FLUSHALL")
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
		wantEqual(t, len(admin.Keys()), 0)
	})
}

func TestAnotherClientMayMendARewind(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		ids, mender := open(t, url).GetIDGenerator("n", idgen.Block(1)), open(t, url).GetIDGenerator("n")
		draw(t, ids, 10)
		admin.Do("FLUSHALL")
		wantErr(t, mender.AdvanceTo(t.Context(), 10), nil)
		wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrRewound)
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
				ids := client.GetIDGenerator(fmt.Sprint(stripes), idgen.Stripes(stripes), idgen.Block(1+i%3))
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
			wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrMissing)
			wantErr(t, errOf(open(t, url).GetIDGenerator("n", opts...).Next(t.Context())), idgen.ErrMissing)
			wantEqual(t, len(admin.Keys()), 0)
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
