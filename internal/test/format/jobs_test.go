package format

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/once"
)

const leaderChannel = "app:stock:leash:leader:06op"

var errFailed = errors.New("the work failed")

func (s *store) plantJob(fields ...string) {
	s.redis.Do("DEL", key)
	s.redis.Do(append([]string{"HSET", key}, fields...)...)
	s.redis.Do("PEXPIRE", key, "60000")
}

func TestOnceRunsAndKeepsItsResult(t *testing.T) {
	onEachServer(t, func(s *store) {
		job, wantMessages := s.client.GetOnce("stock", time.Hour), s.overhear()
		var owner string
		run := func(result string, failure error) {
			s.Helper()
			s.redis.Do("DEL", key, queue)
			_, err := job.Do(s.Ctx, func(context.Context) ([]byte, error) {
				owner = s.holder("")
				s.wantKeys(key)
				s.wantHash(map[string]string{"kind": "once", owner: "1"})
				s.wantTTL(key, lease)
				s.enqueue(queue, stranger, time.Minute)
				s.enqueue(queue, second, time.Minute)
				return []byte(result), failure
			})
			s.Is(err, failure)
		}

		run("", errFailed)
		s.wantKeys(queue)
		wantMessages(strangerChannel + " " + stranger)

		run("a\x00b", nil)
		s.wantHash(map[string]string{"kind": "once", "by": owner, "size": "3", "result": "a\x00b"})
		s.wantTTL(key, time.Hour)
		wantMessages(strangerChannel+" "+stranger, strangerChannel+" "+second)

		run(strings.Repeat("x", 1<<20+1), nil)
		s.wantHash(map[string]string{"kind": "once", "by": owner, "size": "1048577", "result": ""})
	})
}

func TestOnceOfAnotherClient(t *testing.T) {
	onEachServer(t, func(s *store) {
		do := func(want string, wantErr error) {
			s.Helper()
			got, err := s.client.GetOnce("stock", time.Hour, leash.MaxWait(0)).Do(s.Ctx, func(context.Context) ([]byte, error) { return nil, errFailed })
			s.Is(err, wantErr)
			Equal(s, string(got), want)
		}
		s.plantJob("kind", "once", stranger, "1")
		do("", leash.ErrNotAcquired)
		s.plantJob("kind", "once", "by", stranger, "size", "2", "result", "ok")
		do("ok", nil)
		s.plantJob("kind", "once", "by", stranger, "size", "1048577", "result", "")
		do("", once.ErrTooLarge)
	})
}

func TestElectionHoldsItsLeaderAndTerm(t *testing.T) {
	onEachServer(t, func(s *store) {
		wantMessages, since := s.overhear(), s.micros()
		s.OK(s.client.GetElection("stock").Run(s.Ctx, "10.0.0.7", func(ctx context.Context) error {
			term, _ := leash.Token(ctx, "stock")
			Between(s, "the term", term, since, s.micros())
			s.wantKeys(key, "app:leash:fence")
			s.wantText("app:leash:fence", strconv.FormatInt(term, 10))
			s.wantHash(map[string]string{"kind": "election", s.holder(""): "1", "id": "10.0.0.7", "term": strconv.FormatInt(term, 10)})
			s.wantTTL(key, lease)
			wantMessages(leaderChannel + " 1")
			s.enqueue(queue, stranger, time.Minute)
			s.enqueue(queue, second, time.Minute)
			return nil
		}))
		s.wantKeys(queue, "app:leash:fence")
		wantMessages(leaderChannel+" 0", strangerChannel+" "+stranger)
	})
}

func TestElectionOfAnotherClient(t *testing.T) {
	onEachServer(t, func(s *store) {
		s.plantJob("kind", "election", stranger, "1", "id", "old", "term", "9000000000000001")
		office := s.client.GetElection("stock")
		leader, err := office.Leader(s.Ctx)
		s.OK(err)
		Equal(s, leader, election.Leader{ID: "old", Term: 9000000000000001})

		// The client's Close ends both.
		go func() { _ = office.Run(s.Ctx, "new", Nothing) }()
		go office.Watch(s.Ctx)(func(election.Leader, error) bool { return true })
		s.Eventually("a candidate in the queue, and a watcher on the channel", func() bool {
			return s.redis.Int("ZCARD", queue) == 2 && len(s.redis.Strings("PUBSUB", "CHANNELS", leaderChannel)) == 1
		})
		s.ownerIn(s.redis.Strings("ZRANGE", queue, "0", "-1"), "")
	})
}
