package idgen_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
)

// Later releases must run beside this one: what this test pins, docs/format-ids.md specifies.
func TestFormat(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		bare, app, one := v.Client(), v.Client(leash.WithKeyPrefix("app:")), idgen.Block(1)
		v.OK(bare.GetAtomicLong("long").Set(v.Ctx, -7))
		next(v, bare.GetIDGenerator("plain", counts, idgen.Block(100)))
		next(v, bare.GetIDGenerator("{t}agged", counts, one))
		next(v, app.GetIDGenerator("plain", counts, one))
		next(v, app.GetIDGenerator("stepped", idgen.Start(1000), idgen.Step(10), idgen.Offset(3), one))
		draw(v, app.GetIDGenerator("{s}%", counts, idgen.Step(10), idgen.Stripes(3), one), 3)
		next(v, app.GetIDGenerator("clock", idgen.ClockFloor(), one))
		next(v, app.GetIDGenerator("default", one))
		time.Sleep(time.Second - 2*time.Millisecond)
		Equal(v, next(v, app.GetOrderNumbers("orders", idgen.UTCOffset(8*time.Hour))), "20000101080001-00000")

		var dump strings.Builder
		for _, key := range v.Mini.Keys() {
			value, err := v.Mini.Get(key)
			if err != nil {
				fields, _ := v.Mini.HKeys(key)
				Equal(v, fmt.Sprint(fields), "[definition next]")
				value = v.Mini.HGet(key, "next") + " | " + v.Mini.HGet(key, "definition")
			}
			Equal(v, v.Mini.TTL(key), 0)
			fmt.Fprintf(&dump, "\n%s = %s", key, value)
		}
		Equal(v, dump.String(), `
app:%7Bs%7D%25:leash:stripe:1:0bds = 31 | ids step=10 stripes=3 floor=none stem=app:%7Bs%7D%25
app:%7Bs%7D%25:leash:stripe:2:072b = 31 | ids step=10 stripes=3 floor=none stem=app:%7Bs%7D%25
app:clock = 946684800000001 | ids step=1 stripes=1 floor=clock
app:default = 946684800001001 | ids step=1 stripes=1 floor=clock
app:orders = 946684801000001 | orders step=1 digits=5 utcoffset=28800
app:plain = 2
app:plain:leash:allocation:02cn = 1
app:stepped = 1010 | ids step=10 stripes=1 floor=none
app:{s}% = 31 | ids step=10 stripes=3 floor=none stem=app:%7Bs%7D%25
long = -7
plain = 101
{app:plain}:allocation = 5000
{plain}:allocation = 5000
{t}agged = 2
{t}agged:allocation = 5000`)
	})
}

func TestSharingWithRedisson(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		f.Redis().Do("MSET", "n", "5001", "{n}:allocation", "250") // as RIdGenerator leaves them
		ids := f.Client().GetIDGenerator("n", idgen.Block(1))
		Equal(f, next(f, ids), 5001)
		Equal(f, f.Redis().Int("INCRBY", "n", "250")-250, 5002)
		Equal(f, next(f, ids), 5252)
		Equal(f, f.Redis().Text("GET", "{n}:allocation"), "250")
		f.Is(f.Client().GetIDGenerator("n", idgen.Step(2)).AdvanceTo(f.Ctx, 1), idgen.ErrConflict)
	})
}

func TestAdvanceToAdoptsACounterOfLastIDs(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		for name, c := range map[string]struct {
			opts options
			want string
		}{
			"plain":   {nil, "[42 43 44]"},
			"stepped": {options{idgen.Step(10), idgen.Offset(1)}, "[51 61 71]"},
			"striped": {options{idgen.Stripes(3)}, "[42 43 44]"},
		} {
			f.Redis().Do("SET", name, "41")
			opts := append(options{idgen.Block(1)}, c.opts...)
			ids := f.Client().GetIDGenerator(name, opts...)
			f.Is(ErrorOf(ids.Next(f.Ctx)), idgen.ErrConflict)
			Equal(f, f.Redis().Text("GET", name), "41")
			for range 2 {
				f.OK(ids.AdvanceTo(f.Ctx, 1))
			}
			got := draw(f, f.Client().GetIDGenerator(name, opts...), 3)
			slices.Sort(got)
			Equal(f, fmt.Sprint(got), c.want)
		}
	})
}

func TestPrefixesThatWouldSplitTheStripesConflict(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		next(f, f.Client(leash.WithKeyPrefix("{app}")).GetIDGenerator("n", idgen.Stripes(2)))
		f.Is(ErrorOf(f.Client().GetIDGenerator("{app}n", idgen.Stripes(2)).Next(f.Ctx)), idgen.ErrConflict)
	})
}

func TestAnACLConfinedToThePrefix(t *testing.T) {
	f := Standalone.New(t)
	f.Server.Do("ACL", "SETUSER", "app", "on", ">secret", "resetchannels", "~app:*", "&app:*", "+@all", "-@dangerous")
	confined := func() *leash.Client { return f.Open("redis://app:secret@"+f.Server.Addr, leash.WithKeyPrefix("app:")) }
	free := func() *leash.Client { return f.Client(leash.WithKeyPrefix("app:")) }
	for i, opts := range []options{nil, {counts}, {counts, idgen.Step(2)}, {counts, idgen.Stripes(3)}, {idgen.ClockFloor()}} {
		for j, clients := range [][]*leash.Client{{confined(), confined(), free()}, {free(), confined()}} {
			var all []int64
			for _, client := range clients {
				ids := client.GetIDGenerator(fmt.Sprint(i, j), opts...)
				all = append(all, draw(f, ids, 30)...)
				f.OK(ids.AdvanceTo(f.Ctx, 1))
			}
			wantUnique(f, all)
		}
	}
	f.Server.Do("SET", "app:spring", "41")
	f.Is(ErrorOf(confined().GetIDGenerator("spring").Next(f.Ctx)), idgen.ErrConflict)
	f.OK(confined().GetIDGenerator("spring").AdvanceTo(f.Ctx, 1))
	Equal(f, next(f, confined().GetIDGenerator("spring")), 42)
}
