package faults

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/leash/leash"
)

// It is not parallel, because it would starve the tests that keep short leases.
func TestThousandsOfWaitersHalfCancelled(t *testing.T) {
	const names, waiters = 2000, 5000
	f, s := standalone(t)
	holder, c := f.client(), f.open(f.url+"?client_name=crowd")
	connections := func() int { return strings.Count(s.Text("CLIENT", "LIST"), " name=crowd ") }

	// Every tenth name is held by Java, whose release comes on a channel of that name's own.
	var unlocks []func() error
	for i := range names {
		name := strconv.Itoa(i)
		if i%10 != 0 {
			unlocks = append(unlocks, f.seat(holder, lockKind, name).lock().Unlock)
			continue
		}
		s.Do("HSET", name, javaOwner, "1")
		unlocks = append(unlocks, func() error {
			s.Do("DEL", name)
			return errorOf(s.Try("PUBLISH", "redisson_lock__channel:{"+name+"}", "0"))
		})
	}

	doomed, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var cancelled, admitted []<-chan error
	for i := range waiters {
		lock := c.GetLock(strconv.Itoa(i * names / waiters)) // leaders and followers are both cancelled
		if i%2 == 0 {
			cancelled = append(cancelled, start(func() error { return lock.Do(doomed, nothing) }))
		} else {
			admitted = append(admitted, start(func() error { return lock.Do(f.ctx, nothing) }))
		}
	}
	f.eventually("a queue for every name", func() bool { return s.Int("DBSIZE") == 2*names })
	f.eventually("a subscription for each of Java's", func() bool {
		return len(s.Strings("PUBSUB", "CHANNELS", "redisson*")) == names/10
	})
	if n := connections(); n > 4 { // shared, direct, wake-ups and Java's channels
		t.Fatalf("the waiters use %d connections", n)
	}

	cancel()
	for _, result := range cancelled {
		f.is(receive(f, result), context.Canceled)
	}
	for _, unlock := range unlocks {
		f.ok(unlock())
	}
	for _, result := range admitted {
		f.ok(receive(f, result))
	}
	f.eventually("keys, subscriptions and connections to go", func() bool {
		return s.Int("DBSIZE") == 0 && len(s.Strings("PUBSUB", "CHANNELS")) == 1 && connections() == 2
	})
}

func TestOddNamesStayDistinctOnCluster(t *testing.T) {
	t.Parallel()
	names := []string{"a", "{a}", "{{a}}", "a{}b", "{}", "}{", "{", "}", "{a", "a}", "a b", "订单", "a\x00", "a\x00b", "\xff\r\n",
		strings.Repeat("{", 1000)}
	_, c := steadyCluster(t, 3, 0)
	type variant struct {
		kind kind
		opts []leash.LockOption
	}
	variants := map[string]variant{
		"fenced":          {lockKind, []leash.LockOption{leash.Fenced()}},
		"redisson tokens": {lockKind, []leash.LockOption{leash.RedissonTokens()}},
		"fair":            {lockKind, []leash.LockOption{leash.Fair()}},
	}
	for _, k := range kinds {
		variants[k.name] = variant{kind: k}
	}
	for title, v := range variants {
		t.Run(title, func(t *testing.T) {
			f := onCluster(t, c)
			one, other := f.client(), f.client()
			var holds []*leash.Hold
			var waiting []<-chan outcome
			for _, name := range names { // all at once, so that two names that collide would block
				holds = append(holds, f.seat(one, v.kind, name, v.opts...).lock())
				waiting = append(waiting, f.rival(other, v.kind, name, v.opts...).wait())
			}
			for i, hold := range holds {
				equal(f, len(waiting[i]), 0)
				f.ok(hold.Unlock())
				f.ok(f.granted(waiting[i]).Unlock())
			}
			for _, master := range c.Masters() {
				master.Do("FLUSHALL")
			}
		})
	}
}
