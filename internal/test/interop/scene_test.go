//go:build interop

package interop

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

const (
	// longLease outlasts every test, so a Java waiter that gets in was woken by a message.
	longLease = 10 * time.Minute
	// shortLease is for tests that outlast it. A renewal may be over two seconds late.
	shortLease = 4 * time.Second
)

// bed is a Redis and a JVM, which all scenarios share.
type bed struct {
	peer      *peer
	url       string
	clustered bool
	masters   []*redistest.Server
	masterOf  func(key string) *redistest.Server
}

// scene is one scenario's view of a bed.
type scene struct {
	*bed
	*testing.T
	ctx context.Context
	// name is the scenario's own, and redis is the server that holds it.
	name  string
	redis *redistest.Server
}

func (b *bed) scene(t *testing.T, name string) *scene {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	return &scene{bed: b, T: t, ctx: ctx, name: name, redis: b.masterOf(name)}
}

// sub runs a variant of the scenario under a name of its own.
func (s *scene) sub(variant string, run func(*scene)) {
	s.Run(variant, func(t *testing.T) { run(s.scene(t, s.name+":"+variant)) })
}

// java returns a new thread of the Redisson client that all scenarios share. Its leases are long.
func (s *scene) java() thread {
	return thread{t: s.T, peer: s.peer, client: "shared", name: s.peer.newName()}
}

// ownJava returns a thread of a new Redisson client with that lockWatchdogTimeout.
func (s *scene) ownJava(watchdog time.Duration) thread {
	s.Helper()
	j := s.java()
	j.client = s.peer.newName()
	j.do("connect", s.topology(), s.redis.Addr, watchdog.Milliseconds())
	return j
}

func (b *bed) topology() string {
	if b.clustered {
		return "cluster"
	}
	return "standalone"
}

// client returns a new leash client, whose leases are long unless opts say otherwise.
func (s *scene) client(opts ...leash.Option) *leash.Client {
	s.Helper()
	log := leash.WithLogger(zaptest.NewLogger(s.T, zaptest.Level(zap.WarnLevel)))
	client, err := leash.Open(s.url, append([]leash.Option{log, leash.WithLease(longLease)}, opts...)...)
	s.check(err)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *scene) lock(lock leash.Locker) *leash.Hold {
	s.Helper()
	hold, err := lock.Lock(s.ctx)
	s.check(err)
	return hold
}

func (s *scene) nest(lock leash.Locker, outer *leash.Hold) *leash.Hold {
	s.Helper()
	hold, err := lock.Lock(outer.Context())
	s.check(err)
	return hold
}

// imported joins the hold from another client.
func (s *scene) imported(outer *leash.Hold, opts ...leash.LockOption) *leash.Hold {
	s.Helper()
	exported, err := leash.Export(outer.Context(), s.name)
	s.check(err)
	callee := s.client()
	ctx, err := callee.Import(s.ctx, exported)
	s.check(err)
	inner, err := callee.GetLock(s.name, opts...).Lock(ctx)
	s.check(err)
	return inner
}

func doNothing(context.Context) error { return nil }

func (s *scene) wantFree(lock leash.Locker) {
	s.Helper()
	hold, err := lock.TryLock(s.ctx)
	s.check(err)
	s.check(hold.Unlock())
}

func (s *scene) wantRefused(lock leash.Locker) {
	s.Helper()
	if _, err := lock.TryLock(s.ctx); !errors.Is(err, leash.ErrNotAcquired) {
		s.Fatalf("TryLock gave %v, want ErrNotAcquired", err)
	}
}

func (s *scene) wantGone() {
	s.Helper()
	if s.redis.Int("EXISTS", s.name) != 0 {
		s.Fatalf("the lock is still there: %v", s.redis.Hash(s.name))
	}
}

// outlast repeats probe for two short leases, after which only renewal can have kept a lock.
func (s *scene) outlast(probe func()) {
	s.Helper()
	for end := time.Now().Add(2 * shortLease); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		probe()
	}
	probe()
}

func (s *scene) number(text string) int64 {
	s.Helper()
	n, err := strconv.ParseInt(text, 10, 64)
	s.check(err)
	return n
}

func (s *scene) check(err error) {
	s.Helper()
	check(s.T, err)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect returns a function that checks the two results of a call.
func expect[T comparable](s *scene, want T) func(T, error) {
	return func(got T, err error) {
		s.Helper()
		if err != nil || got != want {
			s.Fatalf("Go got %v, %v; want %v", got, err, want)
		}
	}
}
