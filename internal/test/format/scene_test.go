package format

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/embedded"
	"github.com/leash/leash/internal/test/redistest"
)

// The keys for the name "stock" under the prefix "app:".
const (
	key    = "app:stock"
	queue  = "app:stock:leash:queue:0jhg"
	leases = "app:stock:leash:leases:057z"
)

// Owners of another client, whose state the tests write by hand.
const (
	stranger        = "00000000-0000-4000-8000-000000000000:old#7"
	second          = "00000000-0000-4000-8000-000000000000:old#8"
	strangerChannel = "app:leash:wake:00000000-0000-4000-8000-000000000000"
)

const lease = 10 * time.Minute

// scene is an empty server and a client with the prefix "app:" and the label "web 1".
type scene struct {
	*testing.T
	ctx    context.Context
	url    string
	redis  *redistest.Node
	client *leash.Client
}

func onEachServer(t *testing.T, run func(*scene)) {
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) {
		server, err := embedded.Start()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		run(newScene(t, server.URL(), redistest.Dial(t, server.Addr())))
	})
	t.Run("real", func(t *testing.T) {
		server := redistest.Start(t)
		run(newScene(t, server.URL(), server.Node))
	})
}

func newScene(t *testing.T, url string, redis *redistest.Node) *scene {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	s := &scene{T: t, ctx: ctx, url: url, redis: redis}
	s.client = s.newClient()
	return s
}

func (s *scene) newClient() *leash.Client {
	s.Helper()
	client, err := leash.Open(s.url, leash.WithKeyPrefix("app:"), leash.WithLabel("web 1"), leash.WithLease(lease), leash.WithLogger(nil))
	s.check(err)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// must takes the results of Lock or TryLock.
func (s *scene) must(hold *leash.Hold, err error) *leash.Hold {
	s.Helper()
	s.check(err)
	return hold
}

// wantRefused takes the results of TryLock.
func (s *scene) wantRefused(_ *leash.Hold, err error) {
	s.Helper()
	if !errors.Is(err, leash.ErrNotAcquired) {
		s.Fatalf("TryLock gave %v, want ErrNotAcquired", err)
	}
}

// in returns Redis's clock in milliseconds, d from now.
func (s *scene) in(d time.Duration) string {
	return strconv.FormatInt(s.micros()/1000+d.Milliseconds(), 10)
}

func (s *scene) micros() int64 {
	clock := s.redis.Strings("TIME")
	return s.number(clock[0])*1e6 + s.number(clock[1])
}

func (s *scene) number(text string) int64 {
	s.Helper()
	n, err := strconv.ParseFloat(text, 64) // a score may have an exponent
	s.check(err)
	return int64(n)
}

func (s *scene) score(key, member string) int64 {
	s.Helper()
	reply := s.redis.Do("ZSCORE", key, member)
	score, err := reply.AsFloat64()
	s.check(err)
	return int64(score)
}

// ownerIn returns the one name that is an owner of the test's clients and ends so.
func (s *scene) ownerIn(names []string, ending string) string {
	s.Helper()
	pattern := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:web 1#[1-9][0-9]*` + regexp.QuoteMeta(ending) + `$`)
	owners := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !pattern.MatchString(name) })
	if len(owners) != 1 {
		s.Fatalf("want one of %q to match %s", names, pattern)
	}
	return owners[0]
}

func (s *scene) holder(ending string) string {
	s.Helper()
	return s.ownerIn(s.redis.Strings("HKEYS", key), ending)
}

func (s *scene) wantKeys(want ...string) {
	s.Helper()
	slices.Sort(want)
	if got := s.redis.Keys(); !slices.Equal(got, want) {
		s.Fatalf("the keys are %q, want %q", got, want)
	}
}

func (s *scene) wantHash(want map[string]string) {
	s.Helper()
	if got := s.redis.Hash(key); !maps.Equal(got, want) {
		s.Fatalf("the hash is %q, want %q", got, want)
	}
}

func (s *scene) wantText(key, want string) {
	s.Helper()
	if got := s.redis.Text("GET", key); got != want {
		s.Fatalf("%s holds %q, want %q", key, got, want)
	}
}

func (s *scene) wantBetween(what string, got, least, most int64) {
	s.Helper()
	if got < least || got > most {
		s.Fatalf("%s is %d, want from %d to %d", what, got, least, most)
	}
}

// wantTTL allows for half of it having passed.
func (s *scene) wantTTL(key string, want time.Duration) {
	s.Helper()
	s.wantBetween("the TTL of "+key, s.redis.Int("PTTL", key), want.Milliseconds()/2, want.Milliseconds())
}

// wantDeadline checks a score that was set to the clock plus d, at some time since the given one in microseconds.
func (s *scene) wantDeadline(key, member string, since int64, d time.Duration) {
	s.Helper()
	s.wantBetween("the deadline of "+member, s.score(key, member)-d.Milliseconds(), since/1000, s.micros()/1000)
}

// overhear subscribes to all plain channels and to the given sharded ones. It returns a function that compares
// all that was sent since its last call, each as "channel message" or "sharded channel message", in any order.
func (s *scene) overhear(sharded ...string) func(want ...string) {
	s.Helper()
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{s.redis.Addr}, DisableCache: true, ForceSingleClient: true})
	s.check(err)
	s.Cleanup(client.Close)
	conn, _ := client.Dedicate()
	s.Cleanup(conn.Close)
	heard := make(chan string, 1000)
	conn.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) {
		if m.Pattern == "" {
			m.Channel = "sharded " + m.Channel
		}
		heard <- m.Channel + " " + m.Message
	}})
	s.check(conn.Do(s.ctx, conn.B().Psubscribe().Pattern("*").Build()).Error())
	for _, channel := range sharded {
		s.check(conn.Do(s.ctx, conn.B().Ssubscribe().Channel(channel).Build()).Error())
	}

	return func(want ...string) {
		s.Helper()
		var got []string
		for !slices.Contains(got, "the end") {
			// No sooner: this listener passes for Java, so a wake-up follows its Unlock by a moment.
			if len(got) == len(want) {
				s.redis.Do("PUBLISH", "the", "end")
			}
			select {
			case message := <-heard:
				got = append(got, message)
			case <-s.ctx.Done():
				s.Fatalf("the subscription fell silent after %q", got)
			}
		}
		got = got[:len(got)-1]
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			s.Fatalf("the messages were %q, want %q", got, want)
		}
	}
}
