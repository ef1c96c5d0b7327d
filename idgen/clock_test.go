package idgen_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

func clockOf(admin *redistest.Node) time.Time {
	parts := admin.Strings("TIME")
	seconds, _ := strconv.ParseInt(parts[0], 10, 64)
	micros, _ := strconv.ParseInt(parts[1], 10, 64)
	return time.Unix(seconds, micros*1000).UTC()
}

func TestClockFloorStaysWithinTenMillisecondsBehindTheClock(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		ids := connect().GetIDGenerator("n", idgen.ClockFloor(), idgen.Block(1))
		created := time.Now()
		wantEqual(t, next(t, ids), created.UnixMicro())

		time.Sleep(time.Second)
		began := time.Now()
		some, err := ids.NextN(t.Context(), 30_000)
		wantErr(t, err, nil)
		wantEqual(t, some[0], began.UnixMicro()-10_000)
		wantRising(t, append(some, time.Now().UnixMicro()))
	})
}

func TestAStartBeyondTheClockIsInvalid(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		client, tomorrow := open(t, url), clockOf(admin).Add(24*time.Hour).UnixMicro()
		ids := client.GetIDGenerator("n", idgen.ClockFloor())
		for range 2 { // absent, then live
			wantErr(t, errOf(client.GetIDGenerator("n", idgen.ClockFloor(), idgen.Start(tomorrow)).Next(t.Context())), leash.ErrInvalid)
			wantErr(t, ids.AdvanceTo(t.Context(), tomorrow), leash.ErrInvalid)
			wantRising(t, []int64{next(t, ids), clockOf(admin).UnixMicro()})
		}
	})
}

func TestOrderNumbersWaitRatherThanWrapAcrossMidnight(t *testing.T) {
	server := redistest.Start(t)
	client := open(t, server.URL())
	wantErr(t, client.Ping(t.Context()), nil)
	// In this zone, midnight is from 0.4 to 1.4 seconds away. 150 numbers take 1.5.
	soon := clockOf(server.Node).Add(1400 * time.Millisecond).Truncate(time.Second)
	zone := soon.Round(24 * time.Hour).Sub(soon)
	orders := client.GetOrderNumbers("n", idgen.Digits(2), idgen.UTCOffset(zone))

	all := together(150, func(int) []string { return draw(t, orders, 1) })
	wantUnique(t, all)
	wantEqual(t, slices.ContainsFunc(all, func(number string) bool { return len(number) != 17 }), false)
	wantEqual(t, slices.Min(all)[8:12]+" "+slices.Max(all)[8:12], "2359 0000")
	wantRising(t, []string{slices.Max(all), clockOf(server.Node).Add(zone).Format("20060102150405-") + "99z"})
}

func TestOrderNumbersAcrossTheYear(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		opts := options{idgen.Digits(2), idgen.Step(5), idgen.Offset(3), idgen.UTCOffset(-time.Hour)}
		one, other := connect().GetOrderNumbers("n", opts...), connect().GetOrderNumbers("n", opts...)
		time.Sleep(time.Hour - 100*time.Millisecond)
		wantEqual(t, fmt.Sprint([]string{next(t, one), next(t, other), next(t, one), next(t, other)}),
			"[19991231235959-93 19991231235959-98 20000101000000-03 20000101000000-08]")

		for _, changed := range []idgen.Option{idgen.Digits(3), idgen.UTCOffset(0), idgen.Step(4)} {
			wantErr(t, errOf(connect().GetOrderNumbers("n", append(opts, changed)...).Next(t.Context())), idgen.ErrConflict)
		}
	})
}

func TestAClockSetBackIsAnOutageUntilItCatchesUp(t *testing.T) {
	inFakeTime(t, func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		orders := connect().GetOrderNumbers("n")
		before := next(t, orders)
		server.SetTime(time.Now().Add(-time.Hour))
		server.FlushAll() // only the survivor's mark remembers, and it tells the newcomer
		for _, from := range []*idgen.OrderNumbers{orders, connect().GetOrderNumbers("n")} {
			err := errOf(from.Next(t.Context()))
			if wantErr(t, err, leash.ErrUnavailable); !strings.Contains(err.Error(), "clock is 59m59") {
				t.Errorf("%q does not blame the clock", err)
			}
		}
		time.AfterFunc(3*time.Second, func() { server.SetTime(time.Time{}) })
		wantRising(t, []string{before, next(t, orders)})
	})
}

// A real server's clock cannot be set back here, but a counter ahead of it is the same thing.
func TestOrderNumbersWaitForARealClockThatIsBehind(t *testing.T) {
	server := redistest.Start(t)
	orders := open(t, server.URL()).GetOrderNumbers("n", idgen.Digits(6))
	next(t, orders)
	ahead := clockOf(server.Node).Add(200 * time.Millisecond)
	server.Do("HSET", "n", "next", strconv.FormatInt(ahead.UnixMicro(), 10))
	printed := func(moment time.Time) string {
		return strings.Replace(moment.Format("20060102150405.000000"), ".", "-", 1)
	}
	wantRising(t, []string{printed(ahead.Add(-time.Microsecond)), next(t, orders), printed(clockOf(server.Node))})
}

func TestRareNumbersAreCaughtOverASlowLink(t *testing.T) {
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	proxy.SetDelay(30 * time.Millisecond)
	wantRising(t, draw(t, open(t, proxy.URL()).GetOrderNumbers("n", idgen.Digits(1)), 3))
}

// Fake time stands still while a goroutine spins, so a spin that only the clock ends would never end.
func TestACrowdIsServedInFakeTime(t *testing.T) {
	inFakeTime(t, func(t *testing.T, _ *miniredis.Miniredis, connect func(...leash.Option) *leash.Client) {
		orders := connect().GetOrderNumbers("n")
		crowd := together(20, func(int) []string { return draw(t, orders, 1) })
		wantUnique(t, append(crowd, next(t, orders)))
	})
}
