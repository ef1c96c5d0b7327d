package jobs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/leashtest"
)

const (
	// name is each test's job, under a key prefix of its own.
	name = "job"
	// shortLease is for the clients that are meant to lose it. All others have an hour.
	shortLease = time.Second
	// patience only runs out in a test that is failing anyway.
	patience = time.Minute
)

func TestMain(m *testing.M) {
	if !bePod() {
		leaktest.Main(m)
	}
}

// server is one sort of Redis.
type server struct {
	url       string
	addresses []string // all that a client dials
	nodes     []*redistest.Node
	nodeOf    func(key string) *redistest.Node
}

func single(address string, node *redistest.Node) server {
	return server{"redis://" + address, []string{address}, []*redistest.Node{node}, func(string) *redistest.Node { return node }}
}

var servers = map[string]func(*testing.T) server{
	"miniredis": func(t *testing.T) server {
		address := strings.TrimPrefix(leashtest.NewServer(t).URL(), "redis://")
		return single(address, redistest.Dial(t, address))
	},
	"standalone": func(t *testing.T) server {
		s := redistest.Start(t)
		return single(s.Addr, s.Node)
	},
	"cluster": func(t *testing.T) server {
		c := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "15000")
		s := server{url: c.URL(), nodeOf: func(key string) *redistest.Node { return c.MasterOf(key).Node }}
		for _, master := range c.Servers {
			s.addresses, s.nodes = append(s.addresses, master.Addr), append(s.nodes, master.Node)
		}
		return s
	},
	"enterprise": func(t *testing.T) server {
		e := redistest.StartEnterprise(t)
		e.Shard(keys.Slot)
		return single(e.Addr, e.Server.Node)
	},
}

// scene is one test's view of a server.
type scene struct {
	*testing.T
	server
	ctx         context.Context
	prefix, key string
	redis       *redistest.Node // the key's
}

// onEveryServer runs all side by side, however few cores there are: the tests mostly wait.
func onEveryServer(t *testing.T, tests map[string]func(*scene)) {
	sideBySide(t, servers, func(t *testing.T, start func(*testing.T) server) {
		server := start(t)
		sideBySide(t, tests, func(t *testing.T, test func(*scene)) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			prefix := t.Name() + ":"
			test(&scene{t, server, ctx, prefix, prefix + name, server.nodeOf(prefix + name)})
		})
	})
}

func sideBySide[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var all sync.WaitGroup
	for title, c := range cases {
		all.Go(func() { t.Run(title, func(t *testing.T) { run(t, c) }) })
	}
	all.Wait()
}

func (s *scene) client(opts ...leash.Option) *leash.Client { return s.clientBehind(nil, opts...) }

func (s *scene) clientBehind(n network, opts ...leash.Option) *leash.Client {
	s.Helper()
	client, err := connect(s.url, s.prefix, n.detours(), opts...)
	s.is(err, nil)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *scene) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

// start runs a call in the background.
func start[T any](call func() T) <-chan T {
	outcome := make(chan T, 1)
	go func() { outcome <- call() }()
	return outcome
}

func await[T any](s *scene, what string, events <-chan T) T {
	s.Helper()
	select {
	case event := <-events:
		return event
	case <-s.ctx.Done():
		s.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func errorOf[T any](_ T, err error) error { return err }

// queued counts the clients that have a place in the queue.
func (s *scene) queued() int { return int(s.redis.Int("ZCARD", keys.Queue(s.key)) / 2) }

func (s *scene) awaitQueued(clients int) {
	s.Helper()
	s.eventually("the queue to fill", func() bool { return s.queued() == clients })
}

// keysLeft leaves out the counter of tokens, which lasts for a day.
func (s *scene) keysLeft() (left []string) {
	for _, node := range s.nodes {
		left = append(left, slices.DeleteFunc(node.Keys(), func(key string) bool {
			return !strings.HasPrefix(key, s.prefix) || strings.HasPrefix(key, keys.Fence(s.prefix, key, false))
		})...)
	}
	return left
}

func (s *scene) awaitNoKeys() {
	s.Helper()
	s.eventually("the last key to go", func() bool { return len(s.keysLeft()) == 0 })
}

// byMessage shows that a waiter is woken: a try begins to wait, and ends before its first recheck could be due.
// A busy machine only costs more tries. The first does not count, as a new subscription wakes its waiters too.
func (s *scene) byMessage(what string, try func()) {
	s.Helper()
	try()
	for range 15 {
		began := time.Now()
		if try(); time.Since(began) < engine.Heartbeat {
			return
		}
	}
	s.Fatalf("%s never came before a recheck", what)
}

func (s *scene) eventually(what string, holds func() bool) {
	s.Helper()
	redistest.Eventually(s, what, holds)
}
