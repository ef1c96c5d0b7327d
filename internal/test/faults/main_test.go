package faults

import (
	"context"
	"errors"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(holderVariable); url != "" {
		holdAndWrite(url)
		return
	}
	// The tests mostly wait, so the number of cores is no guide. The command line still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	leaktest.Main(m)
}

const (
	// patience bounds a wait for something that must happen.
	patience = 30 * time.Second
	// forever outlasts every test. As a lease, it proves that a free lock was released and did not expire.
	forever = time.Hour
	// shortLease is as short as a busy machine can be trusted to renew through a fault.
	shortLease = 4 * time.Second
	javaOwner  = "3f1c2a9e-0000-4000-8000-00000000abcd:57"
	// briefly is a timeout that is meant to run out.
	briefly = 500 * time.Millisecond
)

// fixture is one test's view of a Redis of any topology.
type fixture struct {
	*testing.T
	ctx    context.Context
	url    string // leads to Redis past any proxy
	prefix string
	nodeOf func(key string) *redistest.Node

	exports map[string]string // by name
}

func newFixture(t *testing.T, url string, nodeOf func(string) *redistest.Node) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	t.Cleanup(cancel)
	return &fixture{T: t, ctx: ctx, url: url, nodeOf: nodeOf, exports: map[string]string{}}
}

func onServer(t *testing.T, s *redistest.Server) *fixture {
	return newFixture(t, s.URL(), func(string) *redistest.Node { return s.Node })
}

func standalone(t *testing.T, config ...string) (*fixture, *redistest.Server) {
	s := redistest.Start(t, config...)
	return onServer(t, s), s
}

func sentinel(t *testing.T, password, sentinelPassword string) (*fixture, *redistest.Sentinel) {
	s := redistest.StartSentinel(t, password, sentinelPassword)
	return newFixture(t, s.URL(), func(string) *redistest.Node { return s.Master().Node }), s
}

func cluster(t *testing.T, masters, replicasEach int, config ...string) (*fixture, *redistest.Cluster) {
	c := redistest.StartCluster(t, masters, replicasEach, config...)
	return onCluster(t, c), c
}

func onCluster(t *testing.T, c *redistest.Cluster) *fixture {
	return newFixture(t, c.URL(), func(key string) *redistest.Node { return c.MasterOf(key).Node })
}

// steadyCluster does not take a stall on a busy machine for a dead node.
func steadyCluster(t *testing.T, masters, replicasEach int, config ...string) (*fixture, *redistest.Cluster) {
	return cluster(t, masters, replicasEach, append(config, "--cluster-node-timeout", "20000")...)
}

// client stands for a process. Unless told otherwise, it neither renews nor gives up within a test.
func (f *fixture) client(opts ...leash.Option) *leash.Client {
	f.Helper()
	return f.open(f.url, opts...)
}

func (f *fixture) open(url string, opts ...leash.Option) *leash.Client {
	f.Helper()
	return f.adopt(leash.Open(url, append(f.defaults(), opts...)...))
}

func (f *fixture) defaults() []leash.Option {
	return []leash.Option{
		leash.WithLogger(nil), leash.WithLease(forever), leash.WithOutageTimeout(forever), leash.WithKeyPrefix(f.prefix),
	}
}

func (f *fixture) adopt(c *leash.Client, err error) *leash.Client {
	f.Helper()
	f.ok(err)
	f.Cleanup(func() { f.ok(c.Close()) })
	return c
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("unexpected error: %v", err)
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

// outage requires ErrUnavailable, and that it cannot be taken for a holder or for the caller's own deadline.
func (f *fixture) outage(err error) {
	f.Helper()
	f.is(err, leash.ErrUnavailable)
	if errors.Is(err, leash.ErrNotAcquired) || errors.Is(err, context.DeadlineExceeded) {
		f.Fatalf("the outage %v matches another error too", err)
	}
}

func (f *fixture) eventually(what string, cond func() bool) {
	f.Helper()
	redistest.Eventually(f, what, cond)
}

func equal[T comparable](f *fixture, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("got %v, want %v", got, want)
	}
}

func receive[T any](f *fixture, from <-chan T) T {
	f.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		f.Fatal("nothing happened in time")
		panic("unreachable")
	}
}

// start runs call on another goroutine.
func start(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// errorOf drops a result that the test does not need.
func errorOf[T any](_ T, err error) error { return err }
