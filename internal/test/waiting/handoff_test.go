package waiting

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/scripts"
	"github.com/leash/leash/watchdog"
)

func (s *handOff) extension() string { return scripts.Load(s.Kind.Scripts + "renew").Source }

// The TTL is read before the context is, so a stall of the machine can only make the TTL larger than what was left
// while the hold was live. The margin therefore holds on every try.
func TestShortLeaseCountsFromTheAttemptAndKeepsTheFullMargin(t *testing.T) {
	const rounding = 10 * time.Millisecond
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension())
		defer resume()
		time.Sleep(300 * time.Millisecond) // so that a lease which counted from the hand-off would end visibly later
		hold := s.handTo(c, 0)
		s.Eventually("the short lease to end", func() bool {
			left := time.Duration(s.Server.Int("PTTL", name)) * time.Millisecond
			ended := hold.Context().Err() != nil
			if !ended && left < watchdog.Margin(30*time.Second)-rounding {
				s.Fatalf("the hold is live with only %v left in Redis", left)
			}
			return ended
		})
		Receive(s, hold.Lost())
		s.Is(context.Cause(hold.Context()), watchdog.ErrExpired)
	})
}

// Context().Err() reads the clock itself. A holder that only waits depends on the watchdog's alarm.
func TestLostClosesBeforeTheShortLeaseEnds(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension())
		defer resume()
		Receive(s, s.handTo(c, 0).Lost())
		left := time.Duration(s.Server.Int("PTTL", name)) * time.Millisecond
		if left <= 0 {
			s.Fatal("Lost closed only after the short lease had ended in Redis")
		}
		InTime(s, left > watchdog.Margin(30*time.Second)-200*time.Millisecond, "Lost closed with only "+left.String()+" left in Redis")
	})
}

func TestMessageForAnotherAttemptGivesNothing(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension()) // which would expose a false grant
		defer resume()
		s.tell(c.owner, c.attempt+50)
		s.Eventually("another attempt", func() bool { return firstEntry(s.Redis(), queue).attempt > c.attempt })
		s.tell(c.owner, c.attempt)
		NotYet(s, c.result)
	})
}

func TestWaiterAsksIfLittleOfTheShortLeaseIsLeft(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker(leash.WithLease(110 * time.Second))) // its margin leaves 0.4 s of the entry
		asked, resume := s.holdAttempt()
		s.release(stranger, 0)
		NotYet(s, c.result)
		Receive(s, asked)
		resume()
		s.Granted(c.result)
		s.wantHolders(c.owner)
		Equal(s, s.extended(), true)
	})
}

func TestWaiterWithNoMessageFindsThatItHolds(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		s.releaseUnheard(stranger)
		s.wantHolders(c.owner)
		hold := s.Granted(c.result)
		Equal(s, s.extended(), true)
		s.OK(hold.Unlock())
		s.wantHolders("")
	})
}

func TestExtensionIsStartedBeforeLockReturnsAndNotAwaited(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		answered, resume := s.proxy.HoldReply(c.owner)
		defer resume()
		start := time.Now()
		s.handTo(c, 0)
		InTime(s, time.Since(start) < 100*time.Millisecond, "Lock waited for the extension's reply")

		// That one request is enough, though the server has never seen its script.
		Receive(s, answered)
		Equal(s, s.extended(), true)
	})
}

func TestFailedExtensionIsRepeatedAtOnce(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		dropped := s.proxy.DropRequest(s.extension())
		hold := s.handTo(c, 0)
		Receive(s, dropped)
		select {
		case <-hold.Lost():
			InTime(s, false, "the short lease ran out")
		case <-time.After(1300 * time.Millisecond): // past the short lease less its margin
		}
		Equal(s, s.extended(), true)
		s.OK(hold.Unlock())
	})
}

func TestExtensionThatFindsTheLockGoneEndsTheHold(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		_, resume := s.proxy.HoldRequest(s.extension())
		defer resume()
		hold := s.handTo(c, 0)
		s.Server.Do("DEL", name)
		resume()
		Receive(s, hold.Lost())
		s.Is(context.Cause(hold.Context()), leash.ErrLost)
		s.wantHolders("")
	})
}

func TestRepeatedMessageNeitherGrantsNorReleases(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		lock := s.locker()
		c := s.waiter(lock)
		hold, next := s.handTo(c, 0), s.call(lock)
		s.tell(c.owner, c.attempt)
		NotYet(s, next.result)
		s.wantHolders(c.owner)
		s.HandOver(hold, next.result)
	})
}

func TestCancelledWaiterHandsTheLockOn(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		s.enqueue(second, time.Minute, s.Kind.HandOff)
		s.releaseUnheard(stranger)
		c.cancel()
		InTime(s, Receive(s, c.result).Err != nil, "the waiter asked")
		s.Eventually("the waiter's owner to go", func() bool { return s.holders() != c.owner })
		// The release only wakes the second if the client's round trips have all taken 80 ms.
		InTime(s, s.holders() == second, "the lock was not handed on")
	})
}

// crossAnAttempt hands the lock to a waiter whose next attempt is on its way.
func (s *handOff) crossAnAttempt() (c *waiter, resume func()) {
	c = s.waiter(s.locker())
	asked, resume := s.holdAttempt()
	s.Server.Do("PUBLISH", "leash:wake:"+c.owner[:36], c.owner)
	Receive(s, asked)
	s.release(stranger, 0)
	InTime(s, s.holders() == c.owner, "the entry ran out")
	return c, resume
}

func TestAttemptThatCrossesAHandOffIsTheOnlyGrant(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c, resume := s.crossAnAttempt()
		NotYet(s, c.result) // or an Unlock could overtake the attempt, which would then take the lock again
		resume()
		s.OK(s.Granted(c.result).Unlock())
		s.wantHolders("")
	})
}

func TestCancelledWaiterDoesNotOvertakeItsAttempt(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c, resume := s.crossAnAttempt()
		releases := s.proxy.Count(SHA(s.Kind.Scripts + "release"))
		c.cancel()
		s.Is(Receive(s, c.result).Err, context.Canceled)
		Equal(s, releases(), 0)
		resume()
		s.Eventually("the release", func() bool { return releases() > 0 })
		s.awaitHolders("")
	})
}

func TestOnlyAPlainWaiterCanBeHandedTheLock(t *testing.T) {
	cases := map[string]struct {
		client []leash.Option
		lock   []leash.LockOption
	}{
		"plain":       {},
		"fair":        {lock: []leash.LockOption{leash.Fair()}},
		"fenced":      {lock: []leash.LockOption{leash.Fenced()}},
		"fixed lease": {lock: []leash.LockOption{leash.FixedLease(time.Minute)}},
		"max hold":    {lock: []leash.LockOption{leash.MaxHold(time.Minute)}},
		"short lease": {client: []leash.Option{leash.WithLease(2 * time.Second)}},
		"replica ack": {client: []leash.Option{leash.WithReplicaAck(1, 10*time.Millisecond)}},
	}
	eachHandOff(t, func(s *handOff) {
		s.plant(stranger)
		for what, options := range cases {
			if what == "fair" && s.Kind.Layout != FairKind.Layout {
				continue
			}
			client := s.Client(options.client...)
			c := s.call(s.Kind.Get(client, name, append(options.lock, leash.RecheckEvery(10*time.Millisecond))...))
			attempts := 0
			s.Eventually("attempts of a subscribed waiter", func() bool {
				p := firstEntry(s.Redis(), queue)
				if p.score != c.score && len(s.Server.Strings("PUBSUB", "CHANNELS", "leash:wake:"+p.owner[:36])) > 0 {
					attempts++
				}
				c.entry = p
				return attempts >= 4 && (what != "plain" || p.handOff != 0)
			})
			if what != "plain" && c.handOff != 0 {
				s.Errorf("%s: the entry can be handed the lock", what)
			}
			c.cancel()
			s.Eventually("the waiter to leave", func() bool { return s.Server.Int("EXISTS", queue) == 0 })
		}
	})
}

func TestReleaseHandsOnlyToALiveEntryOfItsOwnSort(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		for _, p := range []struct {
			lasts   time.Duration
			handOff int
			want    string
		}{{-time.Second, s.Kind.HandOff, ""}, {time.Minute, 0, ""}, {time.Minute, 3 - s.Kind.HandOff, ""}, {time.Minute, s.Kind.HandOff, second}} {
			s.plant(stranger)
			s.enqueue(second, p.lasts, p.handOff)
			Equal(s, s.release(stranger, 0), 1)
			s.wantHolders(p.want)
		}
		Between(s, "the lock's TTL", s.Server.Int("PTTL", name), 1, time.Minute.Milliseconds()) // what was left of the entry
	})
}

func TestReleaseHandsOffOnlyALockThatNobodyElseHolds(t *testing.T) {
	const third = "00000000-0000-4000-8000-000000000000:old#9"
	eachHandOff(t, func(s *handOff) {
		s.enqueue(second, time.Minute, s.Kind.HandOff)
		s.plant(third)
		Equal(s, s.release(stranger, 0), 0)
		s.wantHolders(third)
		if s.Kind.Layout == "lock" { // as beside an importer
			s.plant(stranger)
			Equal(s, s.release(stranger, 0), 1)
			s.wantHolders(third)
		}
		s.Server.Do("DEL", name)
		Equal(s, s.release(stranger, 0), 0)
		s.wantHolders(second)
	})
}

func TestHandOffWithMemoryFull(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		c := s.waiter(s.locker())
		s.Server.Do("CONFIG", "SET", "maxmemory", "1")
		hold := s.handTo(c, 0)
		s.wantHolders(c.owner)
		s.Eventually("the extension", s.extended)
		s.OK(hold.Unlock())
		s.wantHolders("")
	})
}

func TestHandOffInAMigratingSlot(t *testing.T) {
	t.Parallel()
	all, cluster := StartCluster(t, 2, 0)
	from, to := cluster.Servers[0], cluster.Servers[1]
	if cluster.MasterOf(name) != from {
		from, to = to, from
	}
	cluster.BeginMigration(name, to)
	for _, k := range Kinds(HandsOff) {
		RetryIfLate(t, k.Name, func(t *testing.T) {
			f := all.For(t)
			f.Server = from
			// A migrating slot takes no new key, so the keys are made in a pause of the migration.
			slot := from.Text("CLUSTER", "KEYSLOT", name)
			from.Do("CLUSTER", "SETSLOT", slot, "STABLE")
			from.Do("DEL", name, queue)
			s := newHandOff(f, k)
			c := s.waiter(f.Get(f.Client()))
			from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Text("CLUSTER", "MYID"))

			Equal(f, s.release(stranger, 0), 1)
			s.wantHolders(c.owner)
			hold := f.Granted(c.result)
			f.Eventually("the extension", s.extended)
			f.OK(hold.Unlock())
			Equal(f, from.Int("CLUSTER", "COUNTKEYSINSLOT", slot), 0)
		})
	}
}
