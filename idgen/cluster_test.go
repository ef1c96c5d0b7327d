package idgen_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

var awkwardNames = []string{"a", "{a}", "%7Ba%7D", "a{}b", "}{", "a{b", "a b", "订单", "a\x00b", strings.Repeat("{", 1024)}

// The subtests share a Cluster because one takes seconds to start. The last one maims it.
func TestCluster(t *testing.T) {
	cluster := redistest.StartCluster(t, 3, 0)
	url := cluster.URL()
	onAll := func(action func(*redistest.Server)) func() {
		return func() {
			for _, master := range cluster.Servers {
				action(master)
			}
		}
	}
	flush := onAll(func(master *redistest.Server) { master.Do("FLUSHALL") })
	save := onAll(func(master *redistest.Server) { master.Do("SAVE") })
	t.Run("million IDs", func(t *testing.T) { millionIDsNeverRepeat(t, url) })
	t.Run("fifty clients", func(t *testing.T) { fiftyClientsOpenTogether(t, url) })
	t.Run("racing definitions", func(t *testing.T) { oneRacingDefinitionWins(t, url) })
	t.Run("flush", func(t *testing.T) { surviveLoss(t, url, func() {}, flush) })
	t.Run("racing floors", func(t *testing.T) { racingCreatorsAgree(t, url) })
	t.Run("flush with no client left", func(t *testing.T) { forgetAll(t, url, func() {}, flush) })
	t.Run("one master flushed", func(t *testing.T) {
		loseEachStripe(t, url, func(key string) { cluster.MasterOf(key).Do("FLUSHALL") })
	})

	t.Run("any name has a stripe on each master", func(t *testing.T) {
		flush()
		client := open(t, url)
		for i, name := range awkwardNames {
			ids := draw(t, client.GetIDGenerator(name, counts, idgen.Stripes(3), idgen.Block(1)), 3)
			wantEqual(t, fmt.Sprint(slices.Sorted(slices.Values(ids))), "[1 2 3]")
			for _, master := range cluster.Servers {
				wantEqual(t, len(master.Keys()), i+1)
			}
		}
	})

	t.Run("any name is a plain counter", func(t *testing.T) {
		flush()
		for _, name := range awkwardNames {
			for want := range int64(2) {
				wantEqual(t, next(t, open(t, url, leash.WithKeyPrefix("app:")).GetIDGenerator(name, counts, idgen.Block(1))), want+1)
			}
		}
	})

	t.Run("counters that expire", func(t *testing.T) {
		flush()
		expiryOnAnyName(t, url)
	})
	t.Run("expiry in a migrating slot", func(t *testing.T) { expireWhileMigrating(t, cluster) })
	t.Run("slot migration", func(t *testing.T) { drawWhileMigrating(t, cluster) })
	t.Run("older snapshot", func(t *testing.T) {
		flush()
		surviveLoss(t, url, save, onAll((*redistest.Server).Restart))
		forgetAll(t, url, save, onAll((*redistest.Server).Restart))
	})
	t.Run("master down", func(t *testing.T) { skipAMasterThatIsDown(t, cluster) })
}

func drawWhileMigrating(t *testing.T, cluster *redistest.Cluster) {
	source := cluster.MasterOf("{m}")
	target := cluster.Servers[(slices.Index(cluster.Servers, source)+1)%3]
	client := open(t, cluster.URL(), leash.WithOutageTimeout(time.Second))
	var all []int64
	use := func(stage string) {
		all = append(all, next(t, client.GetIDGenerator("{m}old", counts, idgen.Block(1))))
		wantEqual(t, next(t, client.GetIDGenerator("{m}plain"+stage, counts)), 1)
		wantEqual(t, next(t, client.GetIDGenerator("{m}stepped"+stage, counts, idgen.Step(2))), 2)
		next(t, client.GetIDGenerator("{m}clock"+stage))
		next(t, client.GetOrderNumbers("{m}orders"))
	}
	use("before")
	source.Do("SET", "{m}spring", "41")
	adopter := client.GetIDGenerator("{m}spring", idgen.Step(2))

	migration := cluster.BeginMigration("{m}", target)
	use("begun")
	wantErr(t, adopter.AdvanceTo(t.Context(), 1), leash.ErrUnavailable) // the one step with two keys
	migration.MoveKeys()
	use("moved")
	migration.Finish()
	use("finished")
	wantEqual(t, fmt.Sprint(all), "[1 2 3 4]")
	wantErr(t, adopter.AdvanceTo(t.Context(), 1), nil)
	wantEqual(t, next(t, adopter), 42)
}

func skipAMasterThatIsDown(t *testing.T, cluster *redistest.Cluster) {
	// A call that waited for the master would never return.
	connect := func() *idgen.Generator {
		client := open(t, cluster.URL(), leash.WithOutageTimeout(time.Hour))
		wantErr(t, client.Ping(t.Context()), nil)
		return client.GetIDGenerator("down", counts, idgen.Stripes(3), idgen.Block(1))
	}
	ids, newcomer := connect(), connect()
	all := draw(t, ids, 1)
	master := cluster.MasterOf("down") // has stripe 0, and the definition
	for _, fault := range []struct{ begin, end func() }{
		{master.Pause, master.Resume},
		{func() { master.Do("SAVE"); master.Kill() }, master.Restart},
	} {
		fault.begin()
		without := append(draw(t, ids, 30), draw(t, newcomer, 30)...)
		wantEqual(t, slices.ContainsFunc(without, func(id int64) bool { return id%3 == 0 }), false)
		all = append(all, without...)
		fault.end()
		for _, from := range []*idgen.Generator{ids, newcomer} {
			redistest.Eventually(t, "the stripe to be used again", func() bool {
				all = append(all, next(t, from))
				return all[len(all)-1]%3 == 0
			})
		}
	}
	wantUnique(t, all)
}
