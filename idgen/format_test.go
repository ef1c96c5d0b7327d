package idgen_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// Later releases must run beside this one: what this test pins, docs/format-ids.md specifies.
func TestFormat(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		bare, app, one := connect(), connect(leash.WithKeyPrefix("app:")), idgen.Block(1)
		wantErr(t, bare.GetAtomicLong("long").Set(t.Context(), -7), nil)
		next(t, bare.GetIDGenerator("plain", counts, idgen.Block(100)))
		next(t, bare.GetIDGenerator("{t}agged", counts, one))
		next(t, app.GetIDGenerator("plain", counts, one))
		next(t, app.GetIDGenerator("stepped", idgen.Start(1000), idgen.Step(10), idgen.Offset(3), one))
		draw(t, app.GetIDGenerator("{s}%", counts, idgen.Step(10), idgen.Stripes(3), one), 3)
		next(t, app.GetIDGenerator("clock", idgen.ClockFloor(), one))
		next(t, app.GetIDGenerator("default", one))
		time.Sleep(time.Second - 2*time.Millisecond)
		wantEqual(t, next(t, app.GetOrderNumbers("orders", idgen.UTCOffset(8*time.Hour))), "20000101080001-00000")

		var dump strings.Builder
		for _, key := range server.Keys() {
			value, err := server.Get(key)
			if err != nil {
				fields, _ := server.HKeys(key)
				wantEqual(t, fmt.Sprint(fields), "[definition next]")
				value = server.HGet(key, "next") + " | " + server.HGet(key, "definition")
			}
			wantEqual(t, server.TTL(key), 0)
			fmt.Fprintf(&dump, "\n%s = %s", key, value)
		}
		wantEqual(t, dump.String(), `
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
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		admin.Do("MSET", "n", "5001", "{n}:allocation", "250") // as RIdGenerator leaves them
		ids := open(t, url).GetIDGenerator("n", idgen.Block(1))
		wantEqual(t, next(t, ids), 5001)
		wantEqual(t, admin.Int("INCRBY", "n", "250")-250, 5002)
		wantEqual(t, next(t, ids), 5252)
		wantEqual(t, admin.Text("GET", "{n}:allocation"), "250")
		wantErr(t, open(t, url).GetIDGenerator("n", idgen.Step(2)).AdvanceTo(t.Context(), 1), idgen.ErrConflict)
	})
}

func TestAdvanceToAdoptsACounterOfLastIDs(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		for name, c := range map[string]struct {
			opts options
			want string
		}{
			"plain":   {nil, "[42 43 44]"},
			"stepped": {options{idgen.Step(10), idgen.Offset(1)}, "[51 61 71]"},
			"striped": {options{idgen.Stripes(3)}, "[42 43 44]"},
		} {
			admin.Do("SET", name, "41")
			opts := append(options{idgen.Block(1)}, c.opts...)
			ids := open(t, url).GetIDGenerator(name, opts...)
			wantErr(t, errOf(ids.Next(t.Context())), idgen.ErrConflict)
			wantEqual(t, admin.Text("GET", name), "41")
			for range 2 {
				wantErr(t, ids.AdvanceTo(t.Context(), 1), nil)
			}
			got := draw(t, open(t, url).GetIDGenerator(name, opts...), 3)
			slices.Sort(got)
			wantEqual(t, fmt.Sprint(got), c.want)
		}
	})
}

func TestPrefixesThatWouldSplitTheStripesConflict(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, _ *redistest.Node) {
		next(t, open(t, url, leash.WithKeyPrefix("{app}")).GetIDGenerator("n", idgen.Stripes(2)))
		wantErr(t, errOf(open(t, url).GetIDGenerator("{app}n", idgen.Stripes(2)).Next(t.Context())), idgen.ErrConflict)
	})
}

func TestAnACLConfinedToThePrefix(t *testing.T) {
	server := redistest.Start(t)
	server.Do("ACL", "SETUSER", "app", "on", ">secret", "resetchannels", "~app:*", "&app:*", "+@all", "-@dangerous")
	confined := func() *leash.Client { return open(t, "redis://app:secret@"+server.Addr, leash.WithKeyPrefix("app:")) }
	free := func() *leash.Client { return open(t, server.URL(), leash.WithKeyPrefix("app:")) }
	for i, opts := range []options{nil, {counts}, {counts, idgen.Step(2)}, {counts, idgen.Stripes(3)}, {idgen.ClockFloor()}} {
		for j, clients := range [][]*leash.Client{{confined(), confined(), free()}, {free(), confined()}} {
			var all []int64
			for _, client := range clients {
				ids := client.GetIDGenerator(fmt.Sprint(i, j), opts...)
				all = append(all, draw(t, ids, 30)...)
				wantErr(t, ids.AdvanceTo(t.Context(), 1), nil)
			}
			wantUnique(t, all)
		}
	}
	server.Do("SET", "app:spring", "41")
	wantErr(t, errOf(confined().GetIDGenerator("spring").Next(t.Context())), idgen.ErrConflict)
	wantErr(t, confined().GetIDGenerator("spring").AdvanceTo(t.Context(), 1), nil)
	wantEqual(t, next(t, confined().GetIDGenerator("spring")), 42)
}
