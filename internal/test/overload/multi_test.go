package overload

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func names(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = "seat-" + strconv.Itoa(i)
	}
	return all
}

var topologies = map[string]func(*testing.T) *fixture{"standalone": standalone, "cluster": cluster}

func onEveryTopology(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(start(t))
		})
	}
}

// sum adds up a figure over the servers.
func (f *fixture) sum(figure func(*redistest.Server) int64) (total int64) {
	for _, s := range f.servers {
		total += figure(s)
	}
	return total
}

func (f *fixture) commands() int64 {
	return f.sum(func(s *redistest.Server) int64 { return s.Calls() })
}

func (f *fixture) requireKeys(atLeast int) {
	f.Helper()
	if n := f.sum(func(s *redistest.Server) int64 { return s.Int("DBSIZE") }); n < int64(atLeast) {
		f.Fatalf("a multi-lock of %d names has %d keys", atLeast, n)
	}
}

func TestMultiLockTakesFreeNamesInAFewRoundTrips(t *testing.T) {
	const members, allowed = 1000, 20 * farAway
	onEveryTopology(t, func(f *fixture) {
		c := f.farClient()
		for _, opts := range [][]leash.LockOption{nil, {leash.Fenced()}} {
			f.setRTT(0)
			f.warm(c.GetMultiLock(names(30), opts...))
			f.setRTT(farAway)
			hold := f.lock(c.GetMultiLock(names(members), append(opts, leash.MaxWait(allowed))...))
			f.requireKeys(members)
			start := time.Now()
			f.ok(hold.Unlock())
			if took := time.Since(start); took > allowed {
				f.Fatalf("Unlock took %d round trips", took/farAway)
			}
		}
	})
}

func TestMultiLockIsLinear(t *testing.T) {
	for topology, start := range topologies {
		t.Run(topology, func(t *testing.T) {
			f := start(t)
			c := f.client()
			const total = 40_000
			// Both sizes lock as many names in all, so that a busy machine slows them alike.
			cost := func(members int) (commands int64, took time.Duration) {
				before, start := f.commands(), time.Now()
				for range total / members {
					hold := f.lock(c.GetMultiLock(names(members), leash.MaxWait(patience)))
					f.requireKeys(members)
					f.ok(hold.Unlock())
				}
				f.awaitNoKeys()
				return f.commands() - before, time.Since(start)
			}
			smallCommands, smallTook := cost(1000)
			largeCommands, largeTook := cost(total)
			t.Logf("by thousands: %d commands in %v; at once: %d in %v", smallCommands, smallTook, largeCommands, largeTook)
			if largeCommands > 2*smallCommands || largeTook > 3*smallTook {
				t.Error("a name costs more in a large multi-lock")
			}
		})
	}
}

func TestMultiLockOfTooManyNamesIsRefusedAtOnce(t *testing.T) {
	f := standalone(t)
	c := f.farClient()
	sent := f.proxies[0].Count("seat-")
	f.is(errorOf(c.GetMultiLock(names(100_001), leash.MaxWait(time.Second)).Lock(f.ctx)), leash.ErrInvalid)
	if sent() > 0 {
		t.Error("Redis was asked")
	}
}

func TestMultiLockThatCannotBeGatheredInTimeFails(t *testing.T) {
	const tooShort = farAway / 5
	onEveryTopology(t, func(f *fixture) {
		c := f.farClient()
		f.warm(c.GetMultiLock(names(30)))
		f.setRTT(farAway)
		for name, limit := range map[string]leash.LockOption{
			"FixedLease": leash.FixedLease(tooShort), "MaxHold": leash.MaxHold(tooShort),
		} {
			ctx, cancel := context.WithTimeout(f.ctx, patience/2)
			_, err := c.GetMultiLock(names(1000), limit).Lock(ctx)
			cancel()
			// Nobody else holds a member, and Redis is answering.
			if err == nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, leash.ErrUnavailable) {
				f.Errorf("with a %s shorter than a round trip, Lock returned: %.500v", name, err)
			}
			f.awaitNoKeys()
		}
	})
}

// loseAMember returns a multi-lock's hold once it has heard that it lost one member, and another of its members.
func (f *fixture) loseAMember(lease time.Duration) (hold *leash.Hold, other string) {
	members, rival := names(3), f.client()
	hold = f.lock(f.client(leash.WithLease(lease)).GetMultiLock(members))
	f.ok(errorOf(rival.GetLock(members[1]).ForceUnlock(f.ctx)))
	f.await("the hold's context to end", hold.Context().Done())
	f.is(context.Cause(hold.Context()), leash.ErrLost)
	for _, name := range []string{members[0], members[2]} { // the work may still be running
		f.is(errorOf(rival.GetLock(name, leash.MaxWait(lease/10)).Lock(f.ctx)), leash.ErrNotAcquired)
	}
	return hold, members[0]
}

func TestLostMultiLockKeepsItsOtherMembersUntilUnlock(t *testing.T) {
	const lease = 3 * shortLease
	onEveryTopology(t, func(f *fixture) {
		hold, other := f.loseAMember(lease)
		f.is(hold.Unlock(), leash.ErrLost)
		f.warm(f.client().GetLock(other, leash.MaxWait(lease/5))) // sooner than it could expire
		f.awaitNoKeys()
	})
}

func TestLostMultiLockLetsItsOtherMembersExpire(t *testing.T) {
	onEveryTopology(t, func(f *fixture) {
		hold, other := f.loseAMember(shortLease)
		next := f.lock(f.client().GetLock(other, leash.MaxWait(patience)))
		f.is(hold.Unlock(), leash.ErrLost)
		f.ok(next.Unlock()) // the late Unlock left it alone
		f.awaitNoKeys()
	})
}
