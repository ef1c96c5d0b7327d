package ratelimit_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/leashtest"
	"github.com/leash/leash/ratelimit"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

// scene is one test's view of a server, with a name of its own.
type scene struct {
	*testing.T
	url, name string
	nodeOf    func(key string) *redistest.Node
}

func single(url string, node *redistest.Node) scene {
	return scene{url: url, nodeOf: func(string) *redistest.Node { return node }}
}

var servers = map[string]func(*testing.T) scene{
	"miniredis": func(t *testing.T) scene {
		url := leashtest.NewServer(t).URL()
		return single(url, redistest.Dial(t, strings.TrimPrefix(url, "redis://")))
	},
	"standalone": func(t *testing.T) scene {
		s := redistest.Start(t)
		return single(s.URL(), s.Node)
	},
	"cluster": func(t *testing.T) scene {
		c := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "15000")
		return scene{url: c.URL(), nodeOf: func(key string) *redistest.Node { return c.MasterOf(key).Node }}
	},
	"enterprise": func(t *testing.T) scene {
		e := redistest.StartEnterprise(t)
		e.Shard(keys.Slot)
		return single(e.URL(), e.Server.Node)
	},
}

// onEveryServer runs all side by side, however few cores there are: the tests mostly wait.
func onEveryServer(t *testing.T, tests map[string]func(scene)) {
	sideBySide(t, servers, func(t *testing.T, start func(*testing.T) scene) {
		server := start(t)
		sideBySide(t, tests, func(t *testing.T, test func(scene)) {
			test(scene{t, server.url, t.Name(), server.nodeOf})
		})
	})
}

func sideBySide[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var all sync.WaitGroup
	for name, c := range cases {
		all.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
	all.Wait()
}

func (s scene) redis() *redistest.Node { return s.nodeOf(s.name) }

// state is "" if the limiter has no key.
func (s scene) state() string { return s.redis().Text("HGET", s.name, "leash:debt") }

// awaitDebt waits for a write that leaves so many permits owed.
func (s scene) awaitDebt(permits string) {
	s.Helper()
	redistest.Eventually(s, "the debt is "+permits, func() bool { return strings.HasPrefix(s.state(), permits+" ") })
}

func (s scene) client(opts ...leash.Option) *leash.Client {
	s.Helper()
	client, err := leash.Open(s.url, append(opts, leash.WithLogger(nil))...)
	s.is(err, nil)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s scene) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func (s scene) allow(l *ratelimit.Limiter, n int, allowed bool, remaining int) ratelimit.Result {
	s.Helper()
	got, err := l.AllowN(s.Context(), n)
	s.is(err, nil)
	if got.Allowed != allowed || got.Remaining != remaining || (got.RetryAfter == 0) != allowed {
		s.Fatalf("AllowN(%d) gave %+v, want %t with %d remaining", n, got, allowed, remaining)
	}
	return got
}

func errorOf[T any](_ T, err error) error { return err }
