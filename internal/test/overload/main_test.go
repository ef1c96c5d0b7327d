package overload

import (
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(holderVariable); url != "" {
		holdAndReport(url, os.Args[1])
		return
	}
	// The parallel tests mostly wait. Those with large crowds are not parallel, because they would starve the rest.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	leaktest.Main(m)
}

const (
	// patience bounds a wait for something that must happen.
	patience = 30 * time.Second
	// forever outlasts every test. As a lease, it proves that a free lock was released and did not expire.
	forever = time.Hour
	// shortLease is lost if its renewal is held up for two seconds.
	shortLease = 3 * time.Second
	// farAway is a round trip that dwarfs the processor's work, so that a timeout counts round trips.
	farAway = 250 * time.Millisecond
)

// fixture is one test's own Redis.
type fixture struct {
	*testing.T
	ctx     context.Context
	url     string // leads past the proxies, except on a Cluster
	farURL  string // leads through them
	servers []*redistest.Server
	proxies []*redistest.Proxy
}

func newFixture(t *testing.T, servers ...*redistest.Server) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, url: servers[0].URL(), servers: servers}
	for _, s := range servers {
		f.proxies = append(f.proxies, redistest.NewProxy(t, s.Addr))
	}
	f.farURL = f.proxies[0].URL()
	return f
}

func standalone(t *testing.T) *fixture { return newFixture(t, redistest.Start(t)) }

// cluster has each master give out its proxy's address as its own.
func cluster(t *testing.T) *fixture {
	f := newFixture(t, redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "20000").Servers...)
	for i, s := range f.servers {
		_, port, err := net.SplitHostPort(f.proxies[i].Addr)
		f.ok(err)
		s.Do("CONFIG", "SET", "cluster-announce-port", port)
		for _, peer := range f.servers {
			f.eventually("the proxy to be announced", func() bool {
				s.Do("PUBLISH", "gossip", "") // every message on the bus carries the sender's port
				return strings.Contains(peer.Text("CLUSTER", "NODES"), ":"+port+"@")
			})
		}
	}
	return f
}

// client stands for a process beside Redis. Unless told otherwise, it does not renew within a test.
func (f *fixture) client(opts ...leash.Option) *leash.Client {
	f.Helper()
	return f.open(f.url, opts...)
}

// farClient is a client whose distance setRTT decides.
func (f *fixture) farClient(opts ...leash.Option) *leash.Client {
	f.Helper()
	return f.open(f.farURL, opts...)
}

func (f *fixture) open(url string, opts ...leash.Option) *leash.Client {
	f.Helper()
	c, err := leash.Open(url, append([]leash.Option{leash.WithLogger(nil), leash.WithLease(forever)}, opts...)...)
	f.ok(err)
	f.Cleanup(func() { f.ok(c.Close()) })
	f.ok(c.Ping(f.ctx))
	return c
}

func (f *fixture) setRTT(d time.Duration) {
	for _, p := range f.proxies {
		p.SetDelay(d)
	}
}

func (f *fixture) lock(l leash.Locker) *leash.Hold {
	f.Helper()
	hold, err := l.Lock(f.ctx)
	f.ok(err)
	return hold
}

// warm makes the connections and loads the scripts that l needs.
func (f *fixture) warm(l leash.Locker) {
	f.Helper()
	f.ok(f.lock(l).Unlock())
}

func (f *fixture) awaitNoKeys() {
	f.Helper()
	for _, s := range f.servers {
		f.eventually("every key to go", func() bool { return s.Int("DBSIZE") == 0 })
	}
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("unexpected error: %.500v", err)
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %.500v, want %v", err, want)
	}
}

func (f *fixture) eventually(what string, cond func() bool) {
	f.Helper()
	redistest.Eventually(f, what, cond)
}

func (f *fixture) await(what string, done <-chan struct{}) {
	f.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		f.Fatal("timed out waiting for", what)
	}
}

// errorOf drops a result that the test does not need.
func errorOf[T any](_ T, err error) error { return err }

func nothing(context.Context) error { return nil }
