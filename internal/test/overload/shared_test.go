package overload

import (
	"context"
	"math"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
)

// keep makes a caller that takes l and leaves it held.
func keep(l leash.Locker) func(context.Context) error {
	return func(ctx context.Context) error { return errorOf(l.Lock(ctx)) }
}

func TestAllWhoFitGetInWithinAFewRoundTrips(t *testing.T) {
	const callers = 500
	t.Parallel()
	shared := []kind{{"semaphore", getPermitOf(callers), getPermitOf(callers)}, {"read", getRead, getWrite}}
	for rtt, maxWait := range map[time.Duration]time.Duration{20 * time.Millisecond: 2 * time.Second, farAway: 12 * farAway} {
		t.Run(rtt.String(), func(t *testing.T) {
			t.Parallel()
			sideBySide(t, shared, func(f *fixture, k kind) {
				l := k.get(f.farClient(), "pool", leash.MaxWait(maxWait))
				f.warm(l)
				f.setRTT(rtt)
				f.gather(callers, keep(l)).returns(nil)
				f.is(errorOf(k.rival(f.client(), "pool").TryLock(f.ctx)), leash.ErrNotAcquired)
			})
		})
	}
}

var scriptTime = regexp.MustCompile(`cmdstat_eval\w*:calls=\d+,usec=(\d+)`)

// redisTime is the least time that Redis spends on call's scripts, in many tries. A busy machine only adds to it.
func (f *fixture) redisTime(call func()) time.Duration {
	least := time.Duration(math.MaxInt64)
	for range 30 {
		f.servers[0].Do("CONFIG", "RESETSTAT")
		call()
		var spent time.Duration
		for _, match := range scriptTime.FindAllStringSubmatch(f.servers[0].Text("INFO", "commandstats"), -1) {
			micros, err := strconv.Atoi(match[1])
			f.ok(err)
			spent += time.Duration(micros) * time.Microsecond
		}
		least = min(least, spent)
	}
	return least
}

func TestCallCostsRedisTheSameAmongManyHolders(t *testing.T) {
	costsAmong := func(holders int) map[string]time.Duration {
		f := standalone(t)
		c, other := f.client(), f.client()
		getPermit := getPermitOf(holders + 1)
		f.gather(holders, keep(getRead(c, "page"))).returns(nil)
		f.gather(holders, keep(getPermit(c, "pool"))).returns(nil)
		refusal := func(l leash.Locker) time.Duration {
			return f.redisTime(func() { f.is(errorOf(l.TryLock(f.ctx)), leash.ErrNotAcquired) })
		}
		costs := map[string]time.Duration{
			"refusing a writer": refusal(getWrite(other, "page")),
			"one more read":     f.redisTime(func() { f.warm(getRead(other, "page")) }),
			"one more permit":   f.redisTime(func() { f.warm(getPermit(other, "pool")) }),
		}
		f.lock(getPermit(c, "pool"))
		costs["refusing a permit"] = refusal(getPermit(other, "pool"))
		return costs
	}
	few, many := costsAmong(100), costsAmong(10_000)
	for call := range few {
		t.Logf("%s takes %v among 100 holders, and %v among 10,000", call, few[call], many[call])
		if few[call] == 0 || many[call] > 4*few[call] {
			t.Errorf("the cost of %s grows with the holders", call)
		}
	}
}
