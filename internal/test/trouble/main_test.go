package trouble

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

const (
	password   = "open-sesame"
	lease      = 30 * time.Second
	halfSecond = 500 * time.Millisecond
)

// scene is a client whose log and events are kept.
type scene struct {
	*testing.T
	ctx    context.Context
	client *leash.Client
	logs   *observer.ObservedLogs
	failed atomic.Pointer[leash.Event] // the last call for a lock or a permit that failed

	// The rest is for virtual time only.
	redis           *miniredis.Miniredis
	refuses, isMute atomic.Bool
	delay           atomic.Int64 // of each write, in nanoseconds
	sockets         sync.Map
}

func (s *scene) watching() []leash.Option {
	core, logs := observer.New(zap.DebugLevel)
	s.logs = logs
	return []leash.Option{leash.WithLogger(zap.New(core)), leash.WithObserver(func(_ context.Context, e leash.Event) {
		if (e.Op == "acquire" || e.Op == "permit") && e.Err != nil {
			s.failed.Store(&e)
		}
	})}
}

func onServer(t *testing.T, url string) *scene {
	s := &scene{T: t, ctx: t.Context()}
	s.client = s.adopt(leash.Open(url, s.watching()...))
	return s
}

// inVirtualTime runs a subtest on a miniredis whose keys never expire.
func inVirtualTime(t *testing.T, name string, test func(*scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) }) // rueidis takes a moment to leave a broken connection
			s := &scene{T: t, ctx: t.Context(), redis: miniredis.NewMiniRedis()}
			s.redis.RequireAuth(password)
			t.Cleanup(s.redis.Close)
			s.client = s.open(s.watching()...)
			test(s)
		})
	})
}

func (s *scene) open(opts ...leash.Option) *leash.Client {
	client := s.adopt(leash.New(rueidis.ClientOption{InitAddress: []string{"memory:6379"}, Password: password, DialCtxFn: s.dial}, opts...))
	// Virtual time stops for good if the last Close waits for an earlier one, on a mutex, or for a delayed write, as rueidis spins.
	s.Cleanup(func() { s.delay.Store(0); pass(2 * time.Second) })
	return client
}

func (s *scene) adopt(client *leash.Client, err error) *leash.Client {
	s.ok(err)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *scene) dial(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	if s.refuses.Load() {
		return nil, errors.New("connection refused")
	}
	conn, err := s.redis.Dial()
	socket := &mutable{Conn: conn, isMute: &s.isMute, delay: &s.delay}
	s.sockets.Store(socket, nil)
	return socket, err
}

// cut breaks every connection.
func (s *scene) cut() {
	for conn := range s.sockets.Range {
		_ = conn.(net.Conn).Close()
	}
}

// mutable drops what is written while it is mute.
type mutable struct {
	net.Conn
	isMute *atomic.Bool
	delay  *atomic.Int64
	closed atomic.Bool
}

func (c *mutable) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func (c *mutable) Write(p []byte) (int, error) {
	if c.isMute.Load() && !c.closed.Load() {
		return len(p), nil
	}
	time.Sleep(time.Duration(c.delay.Load()))
	return c.Conn.Write(p)
}

// outages each start or end one way for Redis to fail.
var outages = map[string]func(s *scene, down bool){
	"refused": func(s *scene, down bool) { s.refuses.Store(down); s.cut() },
	"black hole": func(s *scene, down bool) {
		if s.isMute.Store(down); !down {
			s.cut()
		}
	},
	"loading": func(s *scene, down bool) { s.redis.SetError(map[bool]string{true: "LOADING the dataset"}[down]) },
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *scene) within(ctx context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, d)
	s.Cleanup(cancel)
	return ctx
}

// logged checks that the log has one line for each snippet and no other, and returns their fields.
func (s *scene) logged(snippets ...string) (fields []map[string]any) {
	s.Helper()
	if s.logs.Len() != len(snippets) {
		s.Fatalf("the log has %v, want %q", s.logs.All(), snippets)
	}
	for _, snippet := range snippets {
		found := s.logs.FilterMessageSnippet(snippet).All()
		if len(found) != 1 {
			s.Fatalf("the log has %v, want %q once", s.logs.All(), snippet)
		}
		fields = append(fields, found[0].ContextMap())
	}
	return fields
}

func (s *scene) must(hold *leash.Hold, err error) *leash.Hold {
	s.Helper()
	s.ok(err)
	return hold
}

func (s *scene) ok(err error) {
	s.Helper()
	s.is(err, nil)
}

func (s *scene) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](s *scene, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("got %v, want %v", got, want)
	}
}

func (s *scene) between(got, least, most time.Duration) {
	s.Helper()
	if got < least || got > most {
		s.Fatalf("got %v, want from %v to %v", got, least, most)
	}
}

func nothing(context.Context) error { return nil }
