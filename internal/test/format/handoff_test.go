package format

import (
	"math"
	"regexp"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// heirs lists the kinds that can be handed off, with the flag that says so.
var heirs = []struct {
	name string
	flag int64
	get  func(*leash.Client) leash.Locker
}{
	{"lock", 1, func(c *leash.Client) leash.Locker { return c.GetLock("stock") }},
	{"mutex", 2, func(c *leash.Client) leash.Locker { return c.GetMutex("stock") }},
}

// awaitFlags returns the 1024ths in a waiter's deadline, once they include all those wanted.
func (s *scene) awaitFlags(waiter string, want int64) (flags int64) {
	s.Helper()
	redistest.Eventually(s.T, "flags in the deadline", func() bool {
		reply := s.redis.Do("ZSCORE", queue, "!"+waiter)
		score, err := reply.AsFloat64()
		s.check(err)
		flags = int64(math.Round((score - math.Floor(score)) * 1024))
		return flags&want == want
	})
	return flags
}

// listen returns the messages on one channel.
func (s *scene) listen(command, channel string) func() string {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{s.redis.Addr}, DisableCache: true, ForceSingleClient: true})
	s.check(err)
	s.Cleanup(client.Close)
	conn, _ := client.Dedicate()
	s.Cleanup(conn.Close)
	heard := make(chan string, 1000)
	conn.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { heard <- m.Message }})
	subscribe := conn.B().Subscribe().Channel(channel).Build()
	if command == "SSUBSCRIBE" {
		subscribe = conn.B().Ssubscribe().Channel(channel).Build()
	}
	s.check(conn.Do(s.ctx, subscribe).Error())
	return func() string {
		select {
		case message := <-heard:
			return message
		case <-s.ctx.Done():
			s.Fatalf("nothing came on %s", channel)
			return ""
		}
	}
}

// wantHandOff unlocks before the stranger's place, whose deadline has that fraction and names attempt 5.
// A hold that a busy machine makes too long only wakes, so it tries again.
func (s *scene) wantHandOff(lock leash.Locker, fraction string, next func() string) {
	s.Helper()
	message := stranger
	for tries := 0; message == stranger && tries < 20; tries++ {
		s.redis.Do("DEL", queue)
		hold := s.must(lock.Lock(s.ctx))
		s.redis.Do("ZADD", queue, "-1", stranger, s.in(time.Hour)+fraction, "!"+stranger)
		s.check(hold.Unlock())
		message = next()
	}
	if !regexp.MustCompile(`^=5 [0-9]{1,5} ` + stranger + `$`).MatchString(message) {
		s.Fatalf("the message was %q, want a hand-off", message)
	}
	s.wantKeys(key)
	s.wantTTL(key, time.Hour)
}

func TestFlagsOfAPlace(t *testing.T) {
	for _, kind := range heirs {
		t.Run(kind.name, func(t *testing.T) {
			onEachServer(t, func(s *scene) {
				s.must(kind.get(s.newClient()).Lock(s.ctx))
				waiter, cancel := s.await(s.ctx, kind.get(s.client), queue, "")
				flags := s.awaitFlags(waiter, kind.flag)
				s.wantBetween("the flags below the attempt", flags%8, kind.flag, kind.flag)
				s.wantBetween("the attempt", flags/8, 2, 60) // the first comes before the subscription
				cancel()
			})
		})
	}
}

func TestHandOff(t *testing.T) {
	onEachServer(t, func(s *scene) {
		next := s.listen("SUBSCRIBE", strangerChannel)
		s.wantHandOff(s.client.GetLock("stock"), ".0400390625", next) // (5×8 + 1) / 1024
		s.wantHash(map[string]string{stranger: "1"})
		s.redis.Do("DEL", key)
		s.wantHandOff(s.client.GetMutex("stock"), ".041015625", next) // (5×8 + 2) / 1024
		s.wantText(key, stranger)
	})
}

func TestChannelsInTheShard(t *testing.T) {
	const tag = "{03cy}"
	cluster := redistest.StartCluster(t, 1, 0)
	s := newScene(t, cluster.URL(), cluster.Servers[0].Node)
	if _, err := s.redis.Try("PUBSUB", "SHARDCHANNELS"); err != nil {
		t.Skip("sharded channels came with Redis 7")
	}
	s.wantHandOff(s.client.GetLock("stock"), ".0439453125", s.listen("SSUBSCRIBE", strangerChannel+tag)) // (5×8 + 4 + 1) / 1024

	waiter, cancel := s.await(s.ctx, s.client.GetLock("stock"), queue, "")
	s.awaitFlags(waiter, 4+1)
	channels := s.redis.Strings("PUBSUB", "SHARDCHANNELS", "app:leash:wake:"+waiter[:36]+tag)
	s.wantBetween("the waiter's channels in the shard", int64(len(channels)), 1, 1)
	cancel()

	s.redis.Do("SET", key, "1")
	next := s.listen("SSUBSCRIBE", "app:stock:leash:open"+tag)
	s.check(s.client.GetCountDownLatch("stock").CountDown(s.ctx))
	if message := next(); message != "0" {
		s.Fatalf("the latch sent %q, want 0", message)
	}
}
