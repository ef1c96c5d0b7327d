package format

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

// enqueue writes a waiter whose queue entry lasts for d.
func (s *store) enqueue(queue, waiter string, d time.Duration) {
	arrival := s.micros() + s.redis.Int("ZCARD", queue) // never the same microsecond twice
	s.redis.Do("ZADD", queue, strconv.FormatInt(arrival-4503599627370496, 10), waiter, s.in(d), "!"+waiter)
}

// await starts a Lock that must wait. It returns the waiter's name, and a function that cancels the call.
func (s *store) await(ctx context.Context, lock leash.Locker, queue, ending string) (waiter string, cancel func()) {
	s.Helper()
	ctx, stop := context.WithCancel(ctx)
	s.Cleanup(stop)
	result := Begin(ctx, lock)
	var members []string
	s.Eventually("a waiter in "+queue, func() bool {
		members = s.redis.Strings("ZRANGE", queue, "0", "-1")
		return len(members) > 0
	})
	waiter = s.ownerIn(members, ending)
	if len(members) != 2 || members[1] != "!"+waiter {
		s.Fatalf("the queue holds %q, want a waiter and its deadline", members)
	}
	return waiter, func() {
		s.Helper()
		stop()
		s.Is(Receive(s, result).Err, context.Canceled)
		s.Eventually("the waiter to leave", func() bool { return s.redis.Int("EXISTS", queue) == 0 })
	}
}

// layouts has what differs between the kinds that share a queue: the ending of an owner's name, and what a release tells Java.
var layouts = map[string]struct {
	ending       string
	announcement []string
}{
	"lock":            {"", []string{"redisson_lock__channel:{app:stock} 0"}},
	"read-write lock": {":write", []string{"redisson_rwlock:{app:stock} 1"}},
	"mutex":           {},
	"semaphore":       {},
}

// eachQueuedKind runs test for the kinds of which one hold keeps out the next. It leaves out those that write
// a further key, for a token or a second name, and those whose release wakes several waiters. They have tests of their own.
func eachQueuedKind(t *testing.T, test func(s *store, ending string, announcement []string)) {
	for _, k := range Kinds(Exclusive, func(k Kind) bool { return !k.Fenced && k.Partner == nil && k.Permits <= 1 }) {
		t.Run(k.Name, func(t *testing.T) {
			layout, ok := layouts[k.Layout]
			Equal(t, ok, true)
			onEachServer(t, func(s *store) {
				s.Kind = k
				test(s, layout.ending, layout.announcement)
			})
		})
	}
}

func TestQueueEntry(t *testing.T) {
	eachQueuedKind(t, func(s *store, ending string, _ []string) {
		s.Lock(s.Kind.Get(s.Client(), "stock"))
		since := s.micros()
		waiter, cancel := s.await(s.Ctx, s.Kind.Get(s.client, "stock"), queue, ending)
		s.wantKeys(key, queue)
		Between(s, "the arrival", s.score(queue, waiter)+4503599627370496, since, s.micros())
		s.wantDeadline(queue, "!"+waiter, since, 2500*time.Millisecond)
		Between(s, "the queue's TTL", s.redis.Int("PTTL", queue), 0, 2500)
		s.Eventually("the waiter to subscribe", func() bool {
			return len(s.redis.Strings("PUBSUB", "CHANNELS", "app:leash:wake:"+waiter[:36])) == 1
		})
		cancel()
	})
}

func TestQueueWrittenByHand(t *testing.T) {
	eachQueuedKind(t, func(s *store, ending string, announcement []string) {
		lock, wantMessages := s.Kind.Get(s.client, "stock"), s.overhear()
		hold := s.Lock(lock)
		first, next := stranger+ending, second+ending
		s.enqueue(queue, first, time.Hour)
		s.enqueue(queue, next, time.Hour)
		s.OK(hold.Unlock())
		wantMessages(append([]string{strangerChannel + " " + first}, announcement...)...)

		// The lock is promised to the live waiters, and the dead go together.
		for _, waiter := range []string{first, next} {
			s.Refused(s.Ctx, lock, leash.ErrNotAcquired)
			s.redis.Do("ZADD", queue, s.in(-time.Second), "!"+waiter)
		}
		s.Must(lock.TryLock(s.Ctx))
		s.wantKeys(key)
	})
}

// The recheck is a second after the last attempt, and load can only delay: one sooner grant proves the message.
func TestWaiterHearsItsName(t *testing.T) {
	onEachServer(t, func(s *store) {
		for range 20 {
			s.redis.Do("SET", key, stranger, "PX", "600000")
			start, result := time.Now(), make(chan error, 1)
			go func() { result <- s.client.GetMutex("stock").Do(s.Ctx, Nothing) }()
			var members []string
			s.Eventually("a subscribed waiter", func() bool {
				members = s.redis.Strings("ZRANGE", queue, "0", "0")
				return len(members) == 1 && len(s.redis.Strings("PUBSUB", "CHANNELS", "app:leash:wake:*")) == 1
			})
			time.Sleep(100 * time.Millisecond) // subscribing makes it ask once more
			s.redis.Do("DEL", key)
			s.redis.Do("PUBLISH", "app:leash:wake:"+members[0][:36], members[0])
			s.OK(<-result)
			if time.Since(start) < time.Second {
				return
			}
		}
		s.Fatal("the waiter never got in before its recheck")
	})
}

func TestSideKeysOfNamesWithBraces(t *testing.T) {
	onEachServer(t, func(s *store) {
		for name, queue := range map[string]string{
			"{eu}stock": "app:{eu}stock:leash:queue:0000",
			"a}b":       "app:a}b:leash:queue:00in",
			"a{}b":      "app:a{}b:leash:queue:01ai",
		} {
			s.Lock(s.Client().GetLock(name))
			_, cancel := s.await(s.Ctx, s.client.GetLock(name), queue, "")
			cancel()
		}
	})
}

// The test's own listener passes for Java, so the release takes two steps.
func TestReleaseInTheBackgroundWakesTheQueue(t *testing.T) {
	onEachServer(t, func(s *store) {
		wantMessages := s.overhear()
		hold := s.Lock(s.client.GetLock("stock", leash.FixedLease(2*time.Second)))
		owner := s.redis.Strings("HKEYS", key)[0]
		<-hold.Lost()
		s.redis.Do("DEL", key)
		s.redis.Do("HSET", key, owner, "1") // as if Redis's clock were slow
		s.enqueue(queue, stranger, time.Hour)
		_ = hold.Unlock()
		wantMessages("redisson_lock__channel:{app:stock} 0", strangerChannel+" "+stranger)
	})
}
