//go:build interop

package interop

import (
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

const (
	// longLease outlasts every test, so a Java waiter that gets in was woken by a message.
	longLease = 10 * time.Minute
	// shortLease is for tests that outlast it. A renewal may be over two seconds late.
	shortLease = 4 * time.Second
)

// pair is a fixture with a JVM beside it. All scenarios share the JVM and the servers, and each has a Key of its own.
type pair struct {
	*Fixture
	peer      *peer
	clustered bool
	// redis is the master of Key.
	redis *redistest.Node
}

// run runs a scenario under that key. Its clients' leases are long, unless their options say otherwise.
func (s *pair) run(title, key string, scenario func(*pair)) {
	s.Run(title, func(t *testing.T) {
		f := s.For(t)
		f.Key = key
		f.Options = []leash.Option{leash.WithLogger(zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel))), leash.WithLease(longLease)}
		scenario(&pair{f, s.peer, s.clustered, f.Redis()})
	})
}

// sub runs a variant of the scenario under a key of its own.
func (s *pair) sub(variant string, scenario func(*pair)) { s.run(variant, s.Key+":"+variant, scenario) }

// java returns a new thread of the Redisson client that all scenarios share. Its leases are long.
func (s *pair) java() thread {
	return thread{t: s.T, peer: s.peer, client: "shared", name: s.peer.newName()}
}

// ownJava returns a thread of a new Redisson client with that lockWatchdogTimeout.
func (s *pair) ownJava(watchdog time.Duration) thread {
	s.Helper()
	j := s.java()
	j.client = s.peer.newName()
	j.do("connect", s.topology(), s.redis.Addr, watchdog.Milliseconds())
	return j
}

func (s *pair) topology() string {
	if s.clustered {
		return "cluster"
	}
	return "standalone"
}

// imported joins the hold from another client.
func (s *pair) imported(outer *leash.Hold, opts ...leash.LockOption) *leash.Hold {
	s.Helper()
	callee := s.Client()
	return s.Must(callee.GetLock(s.Key, opts...).Lock(s.Import(callee, s.Export(outer.Context(), s.Key))))
}

func (s *pair) wantFree(lock leash.Locker) {
	s.Helper()
	s.OK(s.Must(lock.TryLock(s.Ctx)).Unlock())
}

func (s *pair) wantGone() {
	s.Helper()
	if s.redis.Int("EXISTS", s.Key) != 0 {
		s.Fatalf("the lock is still there: %v", s.redis.Hash(s.Key))
	}
}

// outlast repeats probe for two short leases, after which only renewal can have kept a lock.
func (s *pair) outlast(probe func()) {
	s.Helper()
	for end := time.Now().Add(2 * shortLease); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		probe()
	}
	probe()
}

func (s *pair) number(text string) int64 {
	s.Helper()
	n, err := strconv.ParseInt(text, 10, 64)
	s.OK(err)
	return n
}

// expect returns a function that checks the two results of a call.
func expect[T comparable](s *pair, want T) func(T, error) {
	return func(got T, err error) {
		s.Helper()
		if err != nil || got != want {
			s.Fatalf("Go got %v, %v; want %v", got, err, want)
		}
	}
}
