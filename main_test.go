package leash_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/leashtest"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(playRole(role, os.Args[1:]))
	}
	if !redistest.Available() {
		announce("redis-server is not installed: the real-server tests are skipped")
	}
	// The tests mostly wait, so the number of cores is no guide. The command line still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	debug.SetGCPercent(400) // miniredis builds a Lua machine for each script call
	leaktest.Main(m)
}

// announce prefers the terminal, because "go test ./..." hides the output of a package that passes.
func announce(text string) {
	out := os.Stdout
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer func() { _ = terminal.Close() }()
		out = terminal
	}
	fmt.Fprintln(out, text)
}

const (
	// patience bounds a wait for something that must happen.
	patience = 30 * time.Second
	// shortLease is as short as a busy machine can be trusted to renew.
	shortLease = 1500 * time.Millisecond
	// aWhile is long enough for something to happen that must not.
	aWhile = 100 * time.Millisecond
)

// server is a Redis of any sort, shared by tests that use names of their own.
type server struct {
	url    string
	nodeOf func(key string) *redistest.Node
}

func startMiniredis(t *testing.T) server {
	url := leashtest.NewServer(t).URL()
	node := redistest.Dial(t, strings.TrimPrefix(url, "redis://"))
	return server{url, func(string) *redistest.Node { return node }}
}

func startStandalone(t *testing.T) server {
	s := redistest.Start(t)
	return server{s.URL(), func(string) *redistest.Node { return s.Node }}
}

func startCluster(t *testing.T) server {
	c := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "15000")
	return server{c.URL(), func(key string) *redistest.Node { return c.MasterOf(key).Node }}
}

// startEnterprise says that it is standalone, and refuses a script whose keys span slots.
func startEnterprise(t *testing.T) server {
	e := redistest.StartEnterprise(t)
	e.Shard(keys.Slot)
	return server{e.URL(), func(string) *redistest.Node { return e.Server.Node }}
}

func startKvrocks(t *testing.T) server {
	s := redistest.StartKvrocks(t)
	return server{s.URL(), func(string) *redistest.Node { return s.Node }}
}

// onEveryServer runs tests on miniredis, on a real server, on a Cluster, on Kvrocks and on what only looks like one server.
func onEveryServer(t *testing.T, tests func(t *testing.T, s server)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) server{
		"miniredis": startMiniredis, "standalone": startStandalone, "cluster": startCluster,
		"enterprise": startEnterprise, "kvrocks": startKvrocks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tests(t, start(t))
		})
	}
}

// running bounds the tests of all calls of runAll together, so that a busy machine can still renew their leases.
var running = make(chan struct{}, 18)

// runAll runs the tests side by side, however few cores there are: they mostly wait.
func runAll(t *testing.T, s server, tests map[string]func(*fixture)) {
	var all sync.WaitGroup
	for name, test := range tests {
		running <- struct{}{}
		all.Go(func() {
			defer func() { <-running }()
			t.Run(name, func(t *testing.T) { test(newFixture(t, s)) })
		})
	}
	all.Wait()
}

// fixture is one test's view of a server.
type fixture struct {
	*testing.T
	server
	ctx  context.Context
	name string
	kind kind
}

var names atomic.Int64

func newFixture(t *testing.T, s server) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	t.Cleanup(cancel)
	return &fixture{T: t, server: s, ctx: ctx, name: fmt.Sprint("name-", names.Add(1)), kind: lockKind}
}

// client stands for a process.
func (f *fixture) client(opts ...leash.Option) *leash.Client {
	f.Helper()
	client, err := leash.Open(f.url, append([]leash.Option{leash.WithLogger(nil)}, opts...)...)
	f.ok(err)
	f.Cleanup(func() { f.ok(client.Close()) })
	return client
}

func (f *fixture) get(c *leash.Client, opts ...leash.LockOption) leash.Locker {
	return f.kind.get(c, f.name, opts...)
}

func (f *fixture) redis() *redistest.Node { return f.nodeOf(f.name) }

func (f *fixture) lock(ctx context.Context, l leash.Locker) *leash.Hold {
	f.Helper()
	hold, err := l.Lock(ctx)
	f.ok(err)
	return hold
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

func (f *fixture) refused(ctx context.Context, l leash.Locker, want error) {
	f.Helper()
	_, err := l.TryLock(ctx)
	f.is(err, want)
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

func notYet[T any](f *fixture, from <-chan T) {
	f.Helper()
	select {
	case value := <-from:
		f.Fatalf("%v came too early", value)
	case <-time.After(aWhile):
	}
}

type outcome struct {
	hold *leash.Hold
	err  error
}

// begin calls Lock on another goroutine.
func begin(ctx context.Context, l leash.Locker) <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		hold, err := l.Lock(ctx)
		result <- outcome{hold, err}
	}()
	return result
}

func (f *fixture) granted(result <-chan outcome) *leash.Hold {
	f.Helper()
	o := receive(f, result)
	f.ok(o.err)
	return o.hold
}

// awaitQueue waits until so many waiters have a place in Redis.
func (f *fixture) awaitQueue(waiters int64) {
	f.Helper()
	redistest.Eventually(f, fmt.Sprint(waiters, " waiters are queued"), func() bool {
		return f.redis().Int("ZCOUNT", keys.Queue(f.name), "-inf", "(0") == waiters
	})
}

// awaitNothingLeft waits until the lock and its side keys are gone.
func (f *fixture) awaitNothingLeft() {
	f.Helper()
	start := time.Now()
	redistest.Eventually(f, "no key is left", func() bool {
		return f.redis().Int("EXISTS", f.name, keys.Queue(f.name), keys.Leases(f.name)) == 0
	})
	if time.Since(start) > 10*time.Second {
		f.Fatal("the keys were left to expire")
	}
}

// kind is an exclusive kind of lock, as the conformance suite sees it.
type kind struct {
	get       func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker
	admin     func(c *leash.Client, name string) admin
	reentrant bool
	permits   int // of one hold, if it is a semaphore
}

type admin interface {
	Status(context.Context) (leash.Status, error)
	ForceUnlock(context.Context) (bool, error)
}

var lockKind = kind{
	get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
		return c.GetLock(name, opts...)
	},
	admin:     func(c *leash.Client, name string) admin { return c.GetLock(name) },
	reentrant: true,
}

var kinds = map[string]kind{
	"lock": lockKind,
	"mutex": {
		get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
			return c.GetMutex(name, opts...)
		},
		admin: func(c *leash.Client, name string) admin { return c.GetMutex(name) },
	},
	"fair": {
		get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
			return c.GetLock(name, append(opts, leash.Fair())...)
		},
		admin:     lockKind.admin,
		reentrant: true,
	},
	"write": {
		get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
			return c.GetReadWriteLock(name, opts...).WriteLock()
		},
		admin:     func(c *leash.Client, name string) admin { return c.GetReadWriteLock(name) },
		reentrant: true,
	},
	"multi": {
		get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
			return c.GetMultiLock([]string{name + "-too", name}, opts...)
		},
		admin:     lockKind.admin,
		reentrant: true,
	},
	"semaphore":           semaphoreKind(1),
	"weighted semaphore":  semaphoreKind(2, leash.Permits(2)),
	"resizable semaphore": semaphoreKind(1, leash.Resizable()),
}

// semaphoreKind needs options by which a hold takes the whole total.
func semaphoreKind(total int, own ...leash.LockOption) kind {
	return kind{
		get: func(c *leash.Client, name string, opts ...leash.LockOption) leash.Locker {
			return c.GetSemaphore(name, total, append(opts, own...)...)
		},
		admin:   func(c *leash.Client, name string) admin { return c.GetSemaphore(name, total) },
		permits: total,
	}
}
