package format

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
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

// store is a fixture on an empty server, with a client. Its clients have the prefix "app:" and the label "web 1".
type store struct {
	*Fixture
	redis  *redistest.Node
	client *leash.Client
}

func newStore(f *Fixture) *store {
	f.Prefix, f.Key, f.Options = "app:", key, []leash.Option{leash.WithLabel("web 1"), leash.WithLease(lease)}
	return &store{f, f.Redis(), f.Client()}
}

func onEachServer(t *testing.T, test func(*store)) {
	OnEach(t, SingleServers, func(f *Fixture) { test(newStore(f)) })
}

// in returns Redis's clock in milliseconds, d from now.
func (s *store) in(d time.Duration) string {
	return strconv.FormatInt(s.micros()/1000+d.Milliseconds(), 10)
}

func (s *store) micros() int64 {
	clock := s.redis.Strings("TIME")
	return s.number(clock[0])*1e6 + s.number(clock[1])
}

func (s *store) number(text string) int64 {
	s.Helper()
	n, err := strconv.ParseFloat(text, 64) // a score may have an exponent
	s.OK(err)
	return int64(n)
}

func (s *store) score(key, member string) int64 {
	s.Helper()
	reply := s.redis.Do("ZSCORE", key, member)
	score, err := reply.AsFloat64()
	s.OK(err)
	return int64(score)
}

// ownerIn returns the one name that is an owner of the test's clients and ends so.
func (s *store) ownerIn(names []string, ending string) string {
	s.Helper()
	pattern := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:web 1#[1-9][0-9]*` + regexp.QuoteMeta(ending) + `$`)
	owners := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !pattern.MatchString(name) })
	if len(owners) != 1 {
		s.Fatalf("want one of %q to match %s", names, pattern)
	}
	return owners[0]
}

func (s *store) holder(ending string) string {
	s.Helper()
	return s.ownerIn(s.redis.Strings("HKEYS", key), ending)
}

func (s *store) wantKeys(want ...string) {
	s.Helper()
	slices.Sort(want)
	EqualSlices(s, s.redis.Keys(), want...)
}

func (s *store) wantHash(want map[string]string) {
	s.Helper()
	if got := s.redis.Hash(key); !maps.Equal(got, want) {
		s.Fatalf("the hash is %q, want %q", got, want)
	}
}

func (s *store) wantText(key, want string) {
	s.Helper()
	Equal(s, s.redis.Text("GET", key), want)
}

// wantTTL allows for half of it having passed.
func (s *store) wantTTL(key string, want time.Duration) {
	s.Helper()
	Between(s, "the TTL of "+key, s.redis.Int("PTTL", key), want.Milliseconds()/2, want.Milliseconds())
}

// wantDeadline checks a score that was set to the clock plus d, at some time since the given one in microseconds.
func (s *store) wantDeadline(key, member string, since int64, d time.Duration) {
	s.Helper()
	Between(s, "the deadline of "+member, s.score(key, member)-d.Milliseconds(), since/1000, s.micros()/1000)
}

// overhear subscribes to all plain channels and to the given sharded ones. It returns a function that compares
// all that was sent since its last call, each as "channel message" or "sharded channel message", in any order.
func (s *store) overhear(sharded ...string) func(want ...string) {
	s.Helper()
	subscriptions := []string{"PSUBSCRIBE *"}
	for _, channel := range sharded {
		subscriptions = append(subscriptions, "SSUBSCRIBE "+channel)
	}
	heard := s.Listen(subscriptions...)

	return func(want ...string) {
		s.Helper()
		var got []string
		for !slices.Contains(got, "the end") {
			// No sooner: this listener passes for Java, so a wake-up follows its Unlock by a moment.
			if len(got) == len(want) {
				s.redis.Do("PUBLISH", "the", "end")
			}
			m := Receive(s, heard)
			if m.Pattern == "" {
				m.Channel = "sharded " + m.Channel
			}
			got = append(got, m.Channel+" "+m.Message)
		}
		got = got[:len(got)-1]
		EqualSlices(s, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...)
	}
}
