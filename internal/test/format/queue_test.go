package format

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// enqueue writes a waiter whose place lasts for d.
func (s *scene) enqueue(queue, waiter string, d time.Duration) {
	arrival := s.micros() + s.redis.Int("ZCARD", queue) // never the same microsecond twice
	s.redis.Do("ZADD", queue, strconv.FormatInt(arrival-4503599627370496, 10), waiter, s.in(d), "!"+waiter)
}

// await starts a Lock that must wait. It returns the waiter's name, and a function that cancels the call.
func (s *scene) await(ctx context.Context, lock leash.Locker, queue, ending string) (waiter string, cancel func()) {
	s.Helper()
	ctx, stop := context.WithCancel(ctx)
	s.Cleanup(stop)
	result := make(chan error, 1)
	go func() {
		_, err := lock.Lock(ctx)
		result <- err
	}()
	var members []string
	redistest.Eventually(s.T, "a waiter in "+queue, func() bool {
		members = s.redis.Strings("ZRANGE", queue, "0", "-1")
		return len(members) > 0
	})
	if waiter = s.ownerIn(members, ending); len(members) != 2 || members[1] != "!"+waiter {
		s.Fatalf("the queue holds %q, want a waiter and its deadline", members)
	}
	return waiter, func() {
		s.Helper()
		stop()
		if err := <-result; !errors.Is(err, context.Canceled) {
			s.Fatalf("the waiter got %v, want to be cancelled", err)
		}
		redistest.Eventually(s.T, "the waiter to leave", func() bool { return s.redis.Int("EXISTS", queue) == 0 })
	}
}

// exclusive lists the kinds of which one hold keeps out the next.
var exclusive = []struct {
	name, ending string
	get          func(*leash.Client) leash.Locker
	announcement []string
}{
	{"lock", "", func(c *leash.Client) leash.Locker { return c.GetLock("stock") }, []string{"redisson_lock__channel:{app:stock} 0"}},
	{"fair", "", func(c *leash.Client) leash.Locker { return c.GetLock("stock", leash.Fair()) }, []string{"redisson_lock__channel:{app:stock} 0"}},
	{"writer", ":write", func(c *leash.Client) leash.Locker { return c.GetReadWriteLock("stock").WriteLock() }, []string{"redisson_rwlock:{app:stock} 1"}},
	{"mutex", "", func(c *leash.Client) leash.Locker { return c.GetMutex("stock") }, nil},
	{"semaphore", "", func(c *leash.Client) leash.Locker { return c.GetSemaphore("stock", 1) }, nil},
}

func TestPlaceInQueue(t *testing.T) {
	for _, kind := range exclusive {
		t.Run(kind.name, func(t *testing.T) {
			onEachServer(t, func(s *scene) {
				s.must(kind.get(s.newClient()).Lock(s.ctx))
				since := s.micros()
				waiter, cancel := s.await(s.ctx, kind.get(s.client), queue, kind.ending)
				s.wantKeys(key, queue)
				s.wantBetween("the arrival", s.score(queue, waiter)+4503599627370496, since, s.micros())
				s.wantDeadline(queue, "!"+waiter, since, 2500*time.Millisecond)
				s.wantBetween("the queue's TTL", s.redis.Int("PTTL", queue), 0, 2500)
				redistest.Eventually(s.T, "the waiter to subscribe", func() bool {
					return len(s.redis.Strings("PUBSUB", "CHANNELS", "app:leash:wake:"+waiter[:36])) == 1
				})
				cancel()
			})
		})
	}
}

func TestQueueWrittenByHand(t *testing.T) {
	for _, kind := range exclusive {
		t.Run(kind.name, func(t *testing.T) {
			onEachServer(t, func(s *scene) {
				lock, wantMessages := kind.get(s.client), s.overhear()
				hold := s.must(lock.Lock(s.ctx))
				first, next := stranger+kind.ending, second+kind.ending
				s.enqueue(queue, first, time.Hour)
				s.enqueue(queue, next, time.Hour)
				s.check(hold.Unlock())
				wantMessages(append([]string{strangerChannel + " " + first}, kind.announcement...)...)

				// The lock is promised to the live waiters, and the dead go together.
				for _, waiter := range []string{first, next} {
					s.wantRefused(lock.TryLock(s.ctx))
					s.redis.Do("ZADD", queue, s.in(-time.Second), "!"+waiter)
				}
				s.must(lock.TryLock(s.ctx))
				s.wantKeys(key)
			})
		})
	}
}

// The recheck is a second after the last attempt, and load can only delay: one sooner grant proves the message.
func TestWaiterHearsItsName(t *testing.T) {
	onEachServer(t, func(s *scene) {
		for range 20 {
			s.redis.Do("SET", key, stranger, "PX", "600000")
			start, result := time.Now(), make(chan error, 1)
			go func() { result <- s.client.GetMutex("stock").Do(s.ctx, func(context.Context) error { return nil }) }()
			var members []string
			redistest.Eventually(s.T, "a subscribed waiter", func() bool {
				members = s.redis.Strings("ZRANGE", queue, "0", "0")
				return len(members) == 1 && len(s.redis.Strings("PUBSUB", "CHANNELS", "app:leash:wake:*")) == 1
			})
			time.Sleep(100 * time.Millisecond) // subscribing makes it ask once more
			s.redis.Do("DEL", key)
			s.redis.Do("PUBLISH", "app:leash:wake:"+members[0][:36], members[0])
			if s.check(<-result); time.Since(start) < time.Second {
				return
			}
		}
		s.Fatal("the waiter never got in before its recheck")
	})
}

func TestSideKeysOfNamesWithBraces(t *testing.T) {
	onEachServer(t, func(s *scene) {
		for name, queue := range map[string]string{
			"{eu}stock": "app:{eu}stock:leash:queue:0000",
			"a}b":       "app:a}b:leash:queue:00in",
			"a{}b":      "app:a{}b:leash:queue:01ai",
		} {
			s.must(s.newClient().GetLock(name).Lock(s.ctx))
			_, cancel := s.await(s.ctx, s.client.GetLock(name), queue, "")
			cancel()
		}
	})
}

// The test's own listener passes for Java, so the release takes two steps.
func TestReleaseInTheBackgroundWakesTheQueue(t *testing.T) {
	onEachServer(t, func(s *scene) {
		wantMessages := s.overhear()
		hold := s.must(s.client.GetLock("stock", leash.FixedLease(2*time.Second)).Lock(s.ctx))
		owner := s.redis.Strings("HKEYS", key)[0]
		<-hold.Lost()
		s.redis.Do("DEL", key)
		s.redis.Do("HSET", key, owner, "1") // as if Redis's clock were slow
		s.enqueue(queue, stranger, time.Hour)
		_ = hold.Unlock()
		wantMessages("redisson_lock__channel:{app:stock} 0", strangerChannel+" "+stranger)
	})
}
