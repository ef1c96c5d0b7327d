package idgen_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
)

func clockOf(f *Fixture) time.Time {
	parts := f.Redis().Strings("TIME")
	seconds, _ := strconv.ParseInt(parts[0], 10, 64)
	micros, _ := strconv.ParseInt(parts[1], 10, 64)
	return time.Unix(seconds, micros*1000).UTC()
}

func TestClockFloorStaysWithinTenMillisecondsBehindTheClock(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		ids := v.Client().GetIDGenerator("n", idgen.ClockFloor(), idgen.Block(1))
		created := time.Now()
		Equal(v, next(v, ids), created.UnixMicro())

		time.Sleep(time.Second)
		began := time.Now()
		some, err := ids.NextN(v.Ctx, 30_000)
		v.OK(err)
		Equal(v, some[0], began.UnixMicro()-10_000)
		wantRising(v, append(some, time.Now().UnixMicro()))
	})
}

func TestAStartBeyondTheClockIsInvalid(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		client, tomorrow := f.Client(), clockOf(f).Add(24*time.Hour).UnixMicro()
		ids := client.GetIDGenerator("n", idgen.ClockFloor())
		for range 2 { // absent, then live
			f.Is(ErrorOf(client.GetIDGenerator("n", idgen.ClockFloor(), idgen.Start(tomorrow)).Next(f.Ctx)), leash.ErrInvalid)
			f.Is(ids.AdvanceTo(f.Ctx, tomorrow), leash.ErrInvalid)
			wantRising(f, []int64{next(f, ids), clockOf(f).UnixMicro()})
		}
	})
}

func TestOrderNumbersWaitRatherThanWrapAcrossMidnight(t *testing.T) {
	f := Standalone.New(t)
	client := f.Client()
	f.OK(client.Ping(f.Ctx))
	// In this zone, midnight is from 0.4 to 1.4 seconds away. 150 numbers take 1.5.
	soon := clockOf(f).Add(1400 * time.Millisecond).Truncate(time.Second)
	zone := soon.Round(24 * time.Hour).Sub(soon)
	orders := client.GetOrderNumbers("n", idgen.Digits(2), idgen.UTCOffset(zone))

	all := together(150, func(int) []string { return draw(f, orders, 1) })
	wantUnique(f, all)
	Equal(f, slices.ContainsFunc(all, func(number string) bool { return len(number) != 17 }), false)
	Equal(f, slices.Min(all)[8:12]+" "+slices.Max(all)[8:12], "2359 0000")
	wantRising(f, []string{slices.Max(all), clockOf(f).Add(zone).Format("20060102150405-") + "99z"})
}

func TestOrderNumbersAcrossTheYear(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		opts := options{idgen.Digits(2), idgen.Step(5), idgen.Offset(3), idgen.UTCOffset(-time.Hour)}
		one, other := v.Client().GetOrderNumbers("n", opts...), v.Client().GetOrderNumbers("n", opts...)
		time.Sleep(time.Hour - 100*time.Millisecond)
		Equal(v, fmt.Sprint([]string{next(v, one), next(v, other), next(v, one), next(v, other)}),
			"[19991231235959-93 19991231235959-98 20000101000000-03 20000101000000-08]")

		for _, changed := range []idgen.Option{idgen.Digits(3), idgen.UTCOffset(0), idgen.Step(4)} {
			v.Is(ErrorOf(v.Client().GetOrderNumbers("n", append(opts, changed)...).Next(v.Ctx)), idgen.ErrConflict)
		}
	})
}

func TestAClockSetBackIsAnOutageUntilItCatchesUp(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		orders := v.Client().GetOrderNumbers("n")
		before := next(v, orders)
		v.Mini.SetTime(time.Now().Add(-time.Hour))
		v.Mini.FlushAll() // only the survivor's mark remembers, and it tells the newcomer
		for _, from := range []*idgen.OrderNumbers{orders, v.Client().GetOrderNumbers("n")} {
			err := ErrorOf(from.Next(v.Ctx))
			v.Is(err, leash.ErrUnavailable)
			v.Mentions(err, "clock is 59m59")
		}
		time.AfterFunc(3*time.Second, func() { v.Mini.SetTime(time.Time{}) })
		wantRising(v, []string{before, next(v, orders)})
	})
}

// A real server's clock cannot be set back here, but a counter ahead of it is the same thing.
func TestOrderNumbersWaitForARealClockThatIsBehind(t *testing.T) {
	f := Standalone.New(t)
	orders := f.Client().GetOrderNumbers("n", idgen.Digits(6))
	next(f, orders)
	ahead := clockOf(f).Add(200 * time.Millisecond)
	f.Server.Do("HSET", "n", "next", strconv.FormatInt(ahead.UnixMicro(), 10))
	printed := func(moment time.Time) string {
		return strings.Replace(moment.Format("20060102150405.000000"), ".", "-", 1)
	}
	wantRising(f, []string{printed(ahead.Add(-time.Microsecond)), next(f, orders), printed(clockOf(f))})
}

func TestRareNumbersAreCaughtOverASlowLink(t *testing.T) {
	f := Standalone.New(t)
	proxy := f.Proxy()
	proxy.SetDelay(30 * time.Millisecond)
	wantRising(f, draw(f, f.Open(proxy.URL()).GetOrderNumbers("n", idgen.Digits(1)), 3))
}

// Fake time stands still while a goroutine spins, so a spin that only the clock ends would never end.
func TestACrowdIsServedInFakeTime(t *testing.T) {
	inFakeTime(t, func(v *Virtual) {
		orders := v.Client().GetOrderNumbers("n")
		crowd := together(20, func(int) []string { return draw(v, orders, 1) })
		wantUnique(v, append(crowd, next(v, orders)))
	})
}
