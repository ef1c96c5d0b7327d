//go:build interop

package interop

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// How Redisson's channels begin.
const (
	lockChannel      = "redisson_lock__channel"
	readWriteChannel = "redisson_rwlock"
	latchChannel     = "redisson_countdownlatch__channel__"
)

const (
	recheck = time.Second
	// placeLasts is how far ahead of its last attempt a Go waiter's deadline in the queue lies.
	placeLasts = 2500 * time.Millisecond
	// settle lets a waiter that has just subscribed try once more and fall asleep. If that takes longer,
	// the test proves less, but does not fail.
	settle = 200 * time.Millisecond
)

// listening reports whether anybody listens on that channel of the fixture's key. A Cluster must use the sharded form.
func (s *pair) listening(channel string) bool {
	list := "CHANNELS"
	if s.clustered {
		list = "SHARDCHANNELS"
	}
	return slices.ContainsFunc(s.redis.Strings("PUBSUB", list, channel+"*"), func(c string) bool {
		return strings.Contains(c, "{"+s.Key+"}") || strings.HasSuffix(c, ":"+s.Key)
	})
}

// parkJava starts a command that must block, and returns once it sleeps on the channel.
func (s *pair) parkJava(java thread, channel string, command ...any) call {
	s.Helper()
	waiting := java.start(command...)
	s.Eventually("Java to subscribe", func() bool { return waiting.finished() || s.listening(channel) })
	if channel == readWriteChannel { // Redisson drops a writer's message that comes before a thread is asleep
		probe := s.java()
		s.Eventually("Java to sleep", func() bool { return waiting.finished() || probe.do("asleep", java.name) == "true" })
	}
	time.Sleep(settle)
	if waiting.finished() {
		s.Fatalf("Java's %v did not wait: %+v", command, waiting.outcome(patience))
	}
	return waiting
}

// pairing is a kind of holder, and a kind of waiter that it keeps out.
type pairing struct{ holder, waiter, channel string }

var pairings = map[string]pairing{
	"lock":              {"lock", "lock", lockChannel},
	"writer-for-reader": {"read", "write", readWriteChannel},
	"reader-for-writer": {"write", "read", readWriteChannel},
	"writer-for-writer": {"write", "write", readWriteChannel},
}

func (s *pair) locker(client *leash.Client, kind string) leash.Locker {
	switch kind {
	case "read":
		return client.GetReadWriteLock(s.Key).ReadLock()
	case "write":
		return client.GetReadWriteLock(s.Key).WriteLock()
	}
	return client.GetLock(s.Key)
}

// Without a message Java sleeps for the TTL that it saw, which is made to outlast the test.
func goWakesJava(s *pair) {
	for variant, p := range pairings {
		s.sub(variant, func(s *pair) {
			hold := s.Lock(s.locker(s.Client(), p.holder))
			s.redis.Do("PEXPIRE", s.Key, "600000") // a Go reader's lease is 30 s at most
			waiting := s.parkJava(s.java(), p.channel, "lock", p.waiter, s.Key)
			s.OK(hold.Unlock())
			waiting.wait()
			waiting.want(1, "holdCount", p.waiter, s.Key)
		})
	}
}

func javaWakesGo(s *pair) {
	for variant, p := range pairings {
		s.sub(variant, func(s *pair) { s.wantGoWoken(s.java(), p, "unlock") })
	}
	s.sub("forced", func(s *pair) { s.wantGoWoken(s.java(), pairings["lock"], "forceUnlock") })
}

// Before Redis 7, or when told to, Java uses plain messages on a Cluster too.
func unshardedJava(s *pair) {
	if !s.clustered {
		s.Skip("only a Cluster has two kinds of message")
	}
	java := s.java()
	java.client = "unsharded"
	java.do("connect", "unsharded", s.redis.Addr, longLease.Milliseconds())
	s.wantGoWoken(java, pairings["lock"], "unlock")

	s.Key += ":reverse"
	hold := s.Lock(s.Client().GetLock(s.Key))
	waiting := java.start("lock", "lock", s.Key)
	s.Eventually("Java to subscribe", func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(s.Nodes)), func(master *redistest.Node) bool {
			return len(master.Strings("PUBSUB", "CHANNELS", lockChannel+":{"+s.Key+"}")) > 0
		})
	})
	time.Sleep(settle)
	s.OK(hold.Unlock())
	waiting.wait()
}

// wantGoWoken has Java let go just after a recheck of Go's. The next recheck cannot come within a second
// of that one, so to get in sooner takes a message. Load can only delay, so one such round is proof.
func (s *pair) wantGoWoken(java thread, p pairing, release string) {
	s.Helper()
	lock := s.locker(s.Client(), p.waiter)
	s.wantOneRoundWithin(recheck/2, func() time.Duration {
		java.do("lock", p.holder, s.Key)
		var hold *leash.Hold
		var entered time.Time
		result := make(chan error, 1)
		go func() {
			var err error
			hold, err = lock.Lock(s.Ctx)
			entered = time.Now()
			result <- err
		}()
		asked := s.awaitRecheck(p.channel)
		java.do(release, p.holder, s.Key)
		s.OK(<-result)
		s.OK(hold.Unlock())
		return entered.Sub(asked)
	})
}

func (s *pair) wantOneRoundWithin(limit time.Duration, round func() time.Duration) {
	s.Helper()
	var delays []time.Duration
	for range 10 {
		delay := round()
		if delay < limit {
			return
		}
		delays = append(delays, delay)
	}
	s.Fatalf("Go never got in within %v: %v", limit, delays)
}

// awaitRecheck waits until the one Go waiter has asked on its timer, well after the wake-ups that
// subscribing causes, and returns when that was.
func (s *pair) awaitRecheck(channel string) (asked time.Time) {
	s.Helper()
	s.Eventually("Go to subscribe", func() bool { return s.listening(channel) })
	settled := time.Now().Add(settle)
	s.Eventually("Go to recheck", func() bool {
		if mark := s.redis.Strings("ZRANGEBYSCORE", keys.Queue(s.Key), "0", "+inf", "WITHSCORES"); len(mark) == 2 {
			deadline, _, _ := strings.Cut(mark[1], ".") // the fraction holds flags
			asked = time.UnixMilli(s.number(deadline)).Add(-placeLasts)
		}
		return asked.After(settled)
	})
	return asked
}
