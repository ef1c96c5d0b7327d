package idgen_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

func millionIDsNeverRepeat(t *testing.T, url string) {
	for name, opts := range map[string]options{
		"default":  nil,
		"plain":    {counts},
		"stepped":  {counts, idgen.Step(10), idgen.Offset(3)},
		"striped":  {counts, idgen.Stripes(3)},
		"combined": {idgen.Start(1000), idgen.Step(2), idgen.Offset(1), idgen.Stripes(3), idgen.ClockFloor()},
	} {
		t.Run(name, func(t *testing.T) {
			wantUnique(t, together(8, func(int) []int64 {
				ids := open(t, url).GetIDGenerator(name, opts...)
				return together(2, func(int) []int64 { return draw(t, ids, 62_500) })
			}))
		})
	}
}

func TestMillionIDsNeverRepeat(t *testing.T) { millionIDsNeverRepeat(t, redistest.Start(t).URL()) }

func fiftyClientsOpenTogether(t *testing.T, url string) {
	opts := options{idgen.Start(1000), idgen.Step(10), idgen.Offset(3)}
	ids := together(50, func(int) []int64 { return draw(t, open(t, url).GetIDGenerator("fifty", opts...), 10) })
	wantUnique(t, ids)
	wantEqual(t, slices.Min(ids), 1003)
	wantEqual(t, slices.ContainsFunc(ids, func(id int64) bool { return id%10 != 3 }), false)

	client := open(t, url)
	wantRising(t, []int64{slices.Max(ids), next(t, client.GetIDGenerator("fifty", opts...))})
	wantEqual(t, next(t, client.GetIDGenerator("fifty", idgen.Step(10), idgen.Offset(4)))%10, 4)
	for _, other := range []options{{idgen.Step(7)}, {idgen.Step(10), idgen.Stripes(3)}, {idgen.Step(10), idgen.ClockFloor()}, nil} {
		wantErr(t, errOf(client.GetIDGenerator("fifty", other...).Next(t.Context())), idgen.ErrConflict)
		wantErr(t, client.GetIDGenerator("fifty", other...).AdvanceTo(t.Context(), 5), idgen.ErrConflict)
	}
	wantErr(t, errOf(client.GetOrderNumbers("fifty").Next(t.Context())), idgen.ErrConflict)
}

func oneRacingDefinitionWins(t *testing.T, url string) {
	definitions := []options{{counts}, {idgen.Step(7)}, {counts, idgen.Stripes(2)}, {idgen.Stripes(3)}}
	clients := together(2*len(definitions), func(int) []*leash.Client { return []*leash.Client{open(t, url)} })
	for round := range 15 {
		outcomes := together(len(clients), func(i int) []error {
			return []error{errOf(clients[i].GetIDGenerator(fmt.Sprint("race", round), definitions[i/2]...).Next(t.Context()))}
		})
		winner := slices.Index(outcomes, nil)
		for i, err := range outcomes {
			if winner < 0 || i/2 == winner/2 {
				wantErr(t, err, nil)
			} else {
				wantErr(t, err, idgen.ErrConflict)
			}
		}
	}
}

func TestDefinitions(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, _ *redistest.Node) {
		fiftyClientsOpenTogether(t, url)
		oneRacingDefinitionWins(t, url)
		racingCreatorsAgree(t, url)
	})
}

func TestIndependentServersWithDifferentOffsetsNeverCollide(t *testing.T) {
	var all []int64
	for offset := range int64(2) {
		client := open(t, redistest.Start(t).URL())
		all = append(all, draw(t, client.GetIDGenerator("n", counts, idgen.Step(2), idgen.Offset(offset), idgen.Stripes(3)), 5000)...)
	}
	wantUnique(t, all)
}

func TestStartAndAdvanceToRaiseButNeverLower(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, _ *redistest.Node) {
		client := open(t, url)
		for _, step := range []struct{ start, want int64 }{{1, 1}, {500, 500}, {7, 501}} {
			wantEqual(t, next(t, client.GetIDGenerator("n", idgen.Start(step.start), idgen.Block(1))), step.want)
		}

		ids, sibling := client.GetIDGenerator("m", counts, idgen.Block(100)), client.GetIDGenerator("m", idgen.Block(200))
		wantEqual(t, next(t, ids), 1)
		wantEqual(t, next(t, sibling), 101)
		wantErr(t, ids.AdvanceTo(t.Context(), -5), nil)
		wantEqual(t, next(t, ids), 2)
		wantErr(t, ids.AdvanceTo(t.Context(), 20), nil)
		wantEqual(t, next(t, ids), 20)
		wantErr(t, ids.AdvanceTo(t.Context(), 9000), nil)
		wantEqual(t, next(t, sibling), 9000)

		wantErr(t, client.GetIDGenerator("s", counts, idgen.Stripes(3)).AdvanceTo(t.Context(), 9000), nil)
		wantEqual(t, slices.Min(draw(t, open(t, url).GetIDGenerator("s", idgen.Stripes(3), idgen.Block(1)), 6)), 9000)
	})
}

func TestBlockOfOneRisesAcrossClients(t *testing.T) {
	url := redistest.Start(t).URL()
	riseAcrossClients(t, url, "clock", idgen.Block(1))
	riseAcrossClients(t, url, "counted", idgen.Block(1), counts)
}

func riseAcrossClients(t *testing.T, url, name string, opts ...idgen.Option) {
	var highest atomic.Int64 // among the calls that have returned
	wantUnique(t, together(4, func(int) []int64 {
		ids := open(t, url).GetIDGenerator(name, opts...)
		return together(8, func(int) (mine []int64) {
			for range 100 {
				before := highest.Load()
				id := next(t, ids)
				if id <= before {
					t.Errorf("got %d after another call had returned %d", id, before)
				}
				for seen := before; seen < id && !highest.CompareAndSwap(seen, id); {
					seen = highest.Load()
				}
				mine = append(mine, id)
			}
			return mine
		})
	}))
}

func TestNextNAndNextRiseTogether(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, _ *redistest.Node) {
		for i, opts := range []options{nil, {idgen.Block(1)}, {counts}, {counts, idgen.Block(1)}, {counts, idgen.Step(3), idgen.Block(7)}} {
			ids := open(t, url).GetIDGenerator(fmt.Sprint(i), opts...)
			var all []int64
			for _, count := range []int{0, 1, 5, 30_000, 2} {
				some, err := ids.NextN(t.Context(), count)
				wantErr(t, err, nil)
				wantEqual(t, len(some), count)
				all = append(append(all, some...), next(t, ids))
			}
			wantRising(t, all)
		}
	})
}

func TestExactToTheLastInt64(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		const top = math.MaxInt64
		client := open(t, url)
		for _, start := range []int64{1e14 - 1, 1<<53 - 1, top - 100} {
			for _, step := range []int64{1, 2} {
				ids := client.GetIDGenerator(fmt.Sprint(start, step), idgen.Start(start), idgen.Step(step), idgen.Offset(step-1), idgen.Block(2))
				for i, id := range draw(t, ids, 5) {
					wantEqual(t, id, start+int64(i)*step)
				}
			}
		}

		for name, c := range map[string]struct {
			opts options
			want []int64
		}{
			"plain":   {nil, []int64{top - 4, top - 3, top - 2, top - 1, top}},
			"single":  {options{idgen.Block(1)}, []int64{top - 4, top - 3, top - 2, top - 1, top}},
			"stepped": {options{idgen.Step(2)}, []int64{top - 3, top - 1}},
			"striped": {options{idgen.Stripes(3)}, []int64{top - 4, top - 3, top - 2, top - 1, top}},
		} {
			ids := client.GetIDGenerator(name, append(c.opts, idgen.Start(top-4))...)
			wantErr(t, errOf(ids.NextN(t.Context(), 6)), idgen.ErrOverflow)
			first := next(t, ids)
			wantErr(t, errOf(ids.NextN(t.Context(), 5)), idgen.ErrOverflow)
			rest, err := drawUntilError(t, ids)
			wantErr(t, err, idgen.ErrOverflow)
			wantEqual(t, fmt.Sprint(slices.Sorted(slices.Values(append(rest, first)))), fmt.Sprint(c.want))
			wantErr(t, errOf(open(t, url).GetIDGenerator(name, c.opts...).Next(t.Context())), idgen.ErrOverflow)
		}
		wantEqual(t, admin.Text("GET", "plain"), "9223372036854775808")
	})
}

func TestBadInputIsRefusedWithoutAskingRedis(t *testing.T) {
	server := redistest.Start(t)
	client, ctx := open(t, server.URL()), t.Context()
	refused := func(err error, cause string) {
		t.Helper()
		if wantErr(t, err, leash.ErrInvalid); !strings.Contains(err.Error(), cause) {
			t.Errorf("%q does not mention %q", err, cause)
		}
	}
	for cause, opts := range map[string]options{
		"Start(-1)": {idgen.Start(-1)}, "Step(0)": {idgen.Step(0)}, "Offset(1)": {idgen.Offset(1)}, "Offset(-1)": {idgen.Offset(-1)},
		"Stripes(0)": {idgen.Stripes(0)}, "Stripes(257)": {idgen.Stripes(257)},
		"Block(0)": {idgen.Block(0)}, "Block(1000001)": {idgen.Block(1_000_001)},
		"int64": {idgen.Step(math.MaxInt64), idgen.Stripes(2)}, "ClockFloor": {idgen.ClockFloor(), idgen.Step(1_000_001)},
		"Digits": {idgen.Digits(3)}, "UTCOffset": {idgen.UTCOffset(time.Hour)},
	} {
		refused(errOf(client.GetIDGenerator("n", opts...).Next(ctx)), cause)
		refused(client.GetIDGenerator("n", opts...).AdvanceTo(ctx, 1), cause)
	}
	for cause, opts := range map[string]options{
		"Digits(0)": {idgen.Digits(0)}, "Digits(7)": {idgen.Digits(7)}, "Step(11)": {idgen.Digits(1), idgen.Step(11)},
		"19h": {idgen.UTCOffset(19 * time.Hour)}, "8ns": {idgen.UTCOffset(8)},
		"Block": {idgen.Block(5)}, "Stripes": {idgen.Stripes(2)}, "Start": {idgen.Start(5)}, "MustExist": {idgen.MustExist()},
	} {
		refused(errOf(client.GetOrderNumbers("n", opts...).Next(ctx)), cause)
	}
	refused(errOf(client.GetIDGenerator("n", idgen.Option{}).NextN(ctx, -1)), "NextN(-1)")
	refused(errOf(client.GetIDGenerator("n").NextN(ctx, math.MaxInt)), "1000000")
	refused(errOf(client.GetIDGenerator("").Next(ctx)), "empty")
	refused(errOf(client.GetAtomicLong(strings.Repeat("n", 1025)).Get(ctx)), "1024")
	refused(errOf(new(idgen.Generator).Next(ctx)), "Client")
	refused(errOf(new(idgen.OrderNumbers).Next(ctx)), "Client")
	refused(errOf(new(idgen.AtomicLong).Get(ctx)), "Client")
	refused(errOf(new(idgen.AtomicLong).GetAndDelete(ctx)), "Client")
	refused(errOf(new(idgen.AtomicLong).Expire(ctx, time.Hour)), "Client")
	refused(errOf(client.GetAtomicLong("n").Expire(ctx, 0)), "0s")
	refused(errOf(client.GetAtomicLong("n").Expire(ctx, math.MinInt64)), "positive")
	wantEqual(t, server.Calls("evalsha"), 0)
}

func TestOtherKindsOfKeyAreLeftAlone(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		client, ctx := open(t, url), t.Context()
		admin.Do("SET", "mutex", "token", "PX", "600000")
		admin.Do("SET", "text", "hello")
		admin.Do("HSET", "hash", "owner", "1")
		admin.Do("RPUSH", "list", "1")
		for _, name := range admin.Keys() {
			for _, opts := range []options{nil, {counts}, {idgen.Step(2)}, {idgen.Stripes(2)}, {idgen.ClockFloor()}} {
				wantErr(t, errOf(client.GetIDGenerator(name, opts...).Next(ctx)), leash.ErrInvalid)
				wantErr(t, client.GetIDGenerator(name, opts...).AdvanceTo(ctx, 5), leash.ErrInvalid)
			}
			long := client.GetAtomicLong(name)
			wantErr(t, errOf(long.Get(ctx)), leash.ErrInvalid)
			wantErr(t, errOf(long.IncrementAndGet(ctx)), leash.ErrInvalid)
			wantErr(t, errOf(long.CompareAndSet(ctx, 1, 2)), leash.ErrInvalid)
			wantErr(t, long.Set(ctx, 2), leash.ErrInvalid)
			wantErr(t, errOf(long.GetAndDelete(ctx)), leash.ErrInvalid)
			wantErr(t, errOf(long.Expire(ctx, time.Hour)), leash.ErrInvalid)
		}
		wantEqual(t, fmt.Sprint(admin.Keys(), admin.Strings("MGET", "mutex", "text"), admin.Hash("hash")),
			"[hash list mutex text] [token hello] map[owner:1]")
		wantTTL(t, admin, "mutex", 10*time.Minute)
		wantEqual(t, admin.Int("PTTL", "text"), -1)
	})
}

func TestCachedIDsHeedTheContextAndClose(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, _ *redistest.Node) {
		client := open(t, url)
		ids := client.GetIDGenerator("n", idgen.Block(100))
		next(t, ids)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		wantEqual(t, errOf(ids.Next(cancelled)), context.Canceled)

		wantErr(t, client.Close(), nil)
		wantErr(t, errOf(ids.Next(t.Context())), leash.ErrClosed)
		wantErr(t, ids.AdvanceTo(t.Context(), 1), leash.ErrClosed)
		wantErr(t, errOf(client.GetOrderNumbers("o").Next(t.Context())), leash.ErrClosed)
		wantErr(t, client.GetAtomicLong("a").Set(t.Context(), 1), leash.ErrClosed)
	})
}
