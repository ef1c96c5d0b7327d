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
	. "github.com/leash/leash/internal/test/harness"
)

func millionIDsNeverRepeat(f *Fixture) {
	for name, opts := range map[string]options{
		"default":  nil,
		"plain":    {counts},
		"stepped":  {counts, idgen.Step(10), idgen.Offset(3)},
		"striped":  {counts, idgen.Stripes(3)},
		"combined": {idgen.Start(1000), idgen.Step(2), idgen.Offset(1), idgen.Stripes(3), idgen.ClockFloor()},
	} {
		f.Run(name, func(t *testing.T) {
			f := f.For(t)
			wantUnique(f, together(8, func(int) []int64 {
				ids := f.Client().GetIDGenerator(name, opts...)
				return together(2, func(int) []int64 { return draw(f, ids, 62_500) })
			}))
		})
	}
}

func TestMillionIDsNeverRepeat(t *testing.T) { millionIDsNeverRepeat(Standalone.New(t)) }

func fiftyClientsOpenTogether(f *Fixture) {
	opts := options{idgen.Start(1000), idgen.Step(10), idgen.Offset(3)}
	ids := together(50, func(int) []int64 { return draw(f, f.Client().GetIDGenerator("fifty", opts...), 10) })
	wantUnique(f, ids)
	Equal(f, slices.Min(ids), 1003)
	Equal(f, slices.ContainsFunc(ids, func(id int64) bool { return id%10 != 3 }), false)

	client := f.Client()
	wantRising(f, []int64{slices.Max(ids), next(f, client.GetIDGenerator("fifty", opts...))})
	Equal(f, next(f, client.GetIDGenerator("fifty", idgen.Step(10), idgen.Offset(4)))%10, 4)
	for _, other := range []options{{idgen.Step(7)}, {idgen.Step(10), idgen.Stripes(3)}, {idgen.Step(10), idgen.ClockFloor()}, nil} {
		f.Is(ErrorOf(client.GetIDGenerator("fifty", other...).Next(f.Ctx)), idgen.ErrConflict)
		f.Is(client.GetIDGenerator("fifty", other...).AdvanceTo(f.Ctx, 5), idgen.ErrConflict)
	}
	f.Is(ErrorOf(client.GetOrderNumbers("fifty").Next(f.Ctx)), idgen.ErrConflict)
}

func oneRacingDefinitionWins(f *Fixture) {
	definitions := []options{{counts}, {idgen.Step(7)}, {counts, idgen.Stripes(2)}, {idgen.Stripes(3)}}
	clients := together(2*len(definitions), func(int) []*leash.Client { return []*leash.Client{f.Client()} })
	for round := range 15 {
		outcomes := together(len(clients), func(i int) []error {
			return []error{ErrorOf(clients[i].GetIDGenerator(fmt.Sprint("race", round), definitions[i/2]...).Next(f.Ctx))}
		})
		winner := slices.Index(outcomes, nil)
		for i, err := range outcomes {
			if winner < 0 || i/2 == winner/2 {
				f.OK(err)
			} else {
				f.Is(err, idgen.ErrConflict)
			}
		}
	}
}

func TestDefinitions(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		fiftyClientsOpenTogether(f)
		oneRacingDefinitionWins(f)
		racingCreatorsAgree(f)
	})
}

func TestIndependentServersWithDifferentOffsetsNeverCollide(t *testing.T) {
	var all []int64
	for offset := range int64(2) {
		client := Standalone.New(t).Client()
		all = append(all, draw(t, client.GetIDGenerator("n", counts, idgen.Step(2), idgen.Offset(offset), idgen.Stripes(3)), 5000)...)
	}
	wantUnique(t, all)
}

func TestStartAndAdvanceToRaiseButNeverLower(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		client := f.Client()
		for _, step := range []struct{ start, want int64 }{{1, 1}, {500, 500}, {7, 501}} {
			Equal(f, next(f, client.GetIDGenerator("n", idgen.Start(step.start), idgen.Block(1))), step.want)
		}

		ids, sibling := client.GetIDGenerator("m", counts, idgen.Block(100)), client.GetIDGenerator("m", idgen.Block(200))
		Equal(f, next(f, ids), 1)
		Equal(f, next(f, sibling), 101)
		f.OK(ids.AdvanceTo(f.Ctx, -5))
		Equal(f, next(f, ids), 2)
		f.OK(ids.AdvanceTo(f.Ctx, 20))
		Equal(f, next(f, ids), 20)
		f.OK(ids.AdvanceTo(f.Ctx, 9000))
		Equal(f, next(f, sibling), 9000)

		f.OK(client.GetIDGenerator("s", counts, idgen.Stripes(3)).AdvanceTo(f.Ctx, 9000))
		Equal(f, slices.Min(draw(f, f.Client().GetIDGenerator("s", idgen.Stripes(3), idgen.Block(1)), 6)), 9000)
	})
}

func TestBlockOfOneRisesAcrossClients(t *testing.T) {
	f := Standalone.New(t)
	riseAcrossClients(f, "clock", idgen.Block(1))
	riseAcrossClients(f, "counted", idgen.Block(1), counts)
}

func riseAcrossClients(f *Fixture, name string, opts ...idgen.Option) {
	var highest atomic.Int64 // among the calls that have returned
	wantUnique(f, together(4, func(int) []int64 {
		ids := f.Client().GetIDGenerator(name, opts...)
		return together(8, func(int) (mine []int64) {
			for range 100 {
				before := highest.Load()
				id := next(f, ids)
				if id <= before {
					f.Errorf("got %d after another call had returned %d", id, before)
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
	onEachInTurn(t, func(f *Fixture) {
		for i, opts := range []options{nil, {idgen.Block(1)}, {counts}, {counts, idgen.Block(1)}, {counts, idgen.Step(3), idgen.Block(7)}} {
			ids := f.Client().GetIDGenerator(fmt.Sprint(i), opts...)
			var all []int64
			for _, count := range []int{0, 1, 5, 30_000, 2} {
				some, err := ids.NextN(f.Ctx, count)
				f.OK(err)
				Equal(f, len(some), count)
				all = append(append(all, some...), next(f, ids))
			}
			wantRising(f, all)
		}
	})
}

func TestExactToTheLastInt64(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		const top = math.MaxInt64
		client := f.Client()
		for _, start := range []int64{1e14 - 1, 1<<53 - 1, top - 100} {
			for _, step := range []int64{1, 2} {
				ids := client.GetIDGenerator(fmt.Sprint(start, step), idgen.Start(start), idgen.Step(step), idgen.Offset(step-1), idgen.Block(2))
				for i, id := range draw(f, ids, 5) {
					Equal(f, id, start+int64(i)*step)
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
			f.Is(ErrorOf(ids.NextN(f.Ctx, 6)), idgen.ErrOverflow)
			first := next(f, ids)
			f.Is(ErrorOf(ids.NextN(f.Ctx, 5)), idgen.ErrOverflow)
			rest, err := drawUntilError(f, ids)
			f.Is(err, idgen.ErrOverflow)
			Equal(f, fmt.Sprint(slices.Sorted(slices.Values(append(rest, first)))), fmt.Sprint(c.want))
			f.Is(ErrorOf(f.Client().GetIDGenerator(name, c.opts...).Next(f.Ctx)), idgen.ErrOverflow)
		}
		Equal(f, f.Redis().Text("GET", "plain"), "9223372036854775808")
	})
}

func TestBadInputIsRefusedWithoutAskingRedis(t *testing.T) {
	f := Standalone.New(t)
	client := f.Client()
	refused := func(err error, cause string) {
		f.Helper()
		f.Is(err, leash.ErrInvalid)
		f.Mentions(err, cause)
	}
	for cause, opts := range map[string]options{
		"Start(-1)": {idgen.Start(-1)}, "Step(0)": {idgen.Step(0)}, "Offset(1)": {idgen.Offset(1)}, "Offset(-1)": {idgen.Offset(-1)},
		"Stripes(0)": {idgen.Stripes(0)}, "Stripes(257)": {idgen.Stripes(257)},
		"Block(0)": {idgen.Block(0)}, "Block(1000001)": {idgen.Block(1_000_001)},
		"int64": {idgen.Step(math.MaxInt64), idgen.Stripes(2)}, "ClockFloor": {idgen.ClockFloor(), idgen.Step(1_000_001)},
		"Digits": {idgen.Digits(3)}, "UTCOffset": {idgen.UTCOffset(time.Hour)},
	} {
		refused(ErrorOf(client.GetIDGenerator("n", opts...).Next(f.Ctx)), cause)
		refused(client.GetIDGenerator("n", opts...).AdvanceTo(f.Ctx, 1), cause)
	}
	for cause, opts := range map[string]options{
		"Digits(0)": {idgen.Digits(0)}, "Digits(7)": {idgen.Digits(7)}, "Step(11)": {idgen.Digits(1), idgen.Step(11)},
		"19h": {idgen.UTCOffset(19 * time.Hour)}, "8ns": {idgen.UTCOffset(8)},
		"Block": {idgen.Block(5)}, "Stripes": {idgen.Stripes(2)}, "Start": {idgen.Start(5)}, "MustExist": {idgen.MustExist()},
	} {
		refused(ErrorOf(client.GetOrderNumbers("n", opts...).Next(f.Ctx)), cause)
	}
	refused(ErrorOf(client.GetIDGenerator("n", idgen.Option{}).NextN(f.Ctx, -1)), "NextN(-1)")
	refused(ErrorOf(client.GetIDGenerator("n").NextN(f.Ctx, math.MaxInt)), "1000000")
	refused(ErrorOf(client.GetIDGenerator("").Next(f.Ctx)), "empty")
	refused(ErrorOf(client.GetAtomicLong(strings.Repeat("n", 1025)).Get(f.Ctx)), "1024")
	refused(ErrorOf(new(idgen.Generator).Next(f.Ctx)), "Client")
	refused(ErrorOf(new(idgen.OrderNumbers).Next(f.Ctx)), "Client")
	refused(ErrorOf(new(idgen.AtomicLong).Get(f.Ctx)), "Client")
	refused(ErrorOf(new(idgen.AtomicLong).GetAndDelete(f.Ctx)), "Client")
	refused(ErrorOf(new(idgen.AtomicLong).Expire(f.Ctx, time.Hour)), "Client")
	refused(ErrorOf(client.GetAtomicLong("n").Expire(f.Ctx, 0)), "0s")
	refused(ErrorOf(client.GetAtomicLong("n").Expire(f.Ctx, math.MinInt64)), "positive")
	Equal(f, f.Server.Calls("evalsha"), 0)
}

func TestOtherKindsOfKeyAreLeftAlone(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		client := f.Client()
		f.Redis().Do("SET", "mutex", "token", "PX", "600000")
		f.Redis().Do("SET", "text", "hello")
		f.Redis().Do("HSET", "hash", "owner", "1")
		f.Redis().Do("RPUSH", "list", "1")
		for _, name := range f.Redis().Keys() {
			for _, opts := range []options{nil, {counts}, {idgen.Step(2)}, {idgen.Stripes(2)}, {idgen.ClockFloor()}} {
				f.Is(ErrorOf(client.GetIDGenerator(name, opts...).Next(f.Ctx)), leash.ErrInvalid)
				f.Is(client.GetIDGenerator(name, opts...).AdvanceTo(f.Ctx, 5), leash.ErrInvalid)
			}
			long := client.GetAtomicLong(name)
			f.Is(ErrorOf(long.Get(f.Ctx)), leash.ErrInvalid)
			f.Is(ErrorOf(long.IncrementAndGet(f.Ctx)), leash.ErrInvalid)
			f.Is(ErrorOf(long.CompareAndSet(f.Ctx, 1, 2)), leash.ErrInvalid)
			f.Is(long.Set(f.Ctx, 2), leash.ErrInvalid)
			f.Is(ErrorOf(long.GetAndDelete(f.Ctx)), leash.ErrInvalid)
			f.Is(ErrorOf(long.Expire(f.Ctx, time.Hour)), leash.ErrInvalid)
		}
		Equal(f, fmt.Sprint(f.Redis().Keys(), f.Redis().Strings("MGET", "mutex", "text"), f.Redis().Hash("hash")),
			"[hash list mutex text] [token hello] map[owner:1]")
		wantTTL(f, "mutex", 10*time.Minute)
		Equal(f, f.Redis().Int("PTTL", "text"), -1)
	})
}

func TestCachedIDsHeedTheContextAndClose(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		client := f.Client()
		ids := client.GetIDGenerator("n", idgen.Block(100))
		next(f, ids)
		cancelled, cancel := context.WithCancel(f.Ctx)
		cancel()
		Equal(f, ErrorOf(ids.Next(cancelled)), context.Canceled)

		f.OK(client.Close())
		f.Is(ErrorOf(ids.Next(f.Ctx)), leash.ErrClosed)
		f.Is(ids.AdvanceTo(f.Ctx, 1), leash.ErrClosed)
		f.Is(ErrorOf(client.GetOrderNumbers("o").Next(f.Ctx)), leash.ErrClosed)
		f.Is(client.GetAtomicLong("a").Set(f.Ctx, 1), leash.ErrClosed)
	})
}
