package compat

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/compat/testdata/peer"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
)

// longLease outlasts patience, so that no expiry can stand in for a release.
const longLease = 2 * time.Minute

func TestMain(m *testing.M) { leaktest.Main(m) }

// scenarios run one after another, so that the busy ones do not delay the timed ones.
var scenarios = []struct {
	name string
	play func(*testing.T, *scene)
}{
	{"contention", contention},
	{"sharing", sharing},
	{"waking", waking},
	{"cancelled waiter", cancelledWaiter},
	{"fair order", fairOrder},
	{"mixed queue", mixedQueue},
	{"hand-off", handOff},
	{"renewal", renewal},
	{"export", export},
	{"latch", latch},
	{"newer holds", newerHolds},
	{"sequences", sequences},
	{"expiring counter", expiringCounter},
}

func TestBesideTheFirstRelease(t *testing.T) {
	server := redistest.Start(t) // first, so that nothing is built for a test that is skipped
	program := buildFirstRelease(t)
	together(t, map[string]bool{"standalone": false, "cluster": true}, func(t *testing.T, clustered bool) {
		s := &scene{program: program, url: server.URL(), masters: []*redistest.Server{server}, ledger: redistest.Start(t)}
		s.masterOf = func(string) *redistest.Server { return server }
		if clustered {
			cluster := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "60000")
			s.url, s.masters, s.masterOf = cluster.URL(), cluster.Servers, cluster.MasterOf
		}
		s = s.withLease(t, longLease)
		for _, scenario := range scenarios {
			t.Run(scenario.name, func(t *testing.T) { scenario.play(t, s) })
		}
	})
}

// scene is a client of each release, on one topology.
type scene struct {
	old, today *side

	program  string
	url      string
	masters  []*redistest.Server
	masterOf func(key string) *redistest.Server
	ledger   *redistest.Server
}

// withLease returns the scene with two new clients.
func (s scene) withLease(t *testing.T, lease time.Duration) *scene {
	config := func(label string) peer.Config {
		return peer.Config{Label: label, URL: s.url, Lease: lease, Ledger: s.ledger.Addr}
	}
	s.old, s.today = startSide(t, inChild(s.program), config("old")), startSide(t, peer.Serve, config("today"))
	return &s
}

func (s *scene) bothWays(t *testing.T, play func(t *testing.T, first, second *side)) {
	ways := map[string][2]*side{"old first": {s.old, s.today}, "today first": {s.today, s.old}}
	together(t, ways, func(t *testing.T, way [2]*side) { play(t, way[0], way[1]) })
}

// queue starts a call for the lock, and returns once it has a place in Redis.
func (s *scene) queue(t *testing.T, who *side, l peer.Lock) call {
	t.Helper()
	name := l.Names[0]
	places := func() int64 { return s.masterOf(name).Int("ZCOUNT", keys.Queue(name), "-inf", "(0") }
	before := places()
	waiter := who.start(t, peer.Request{Op: "lock", Lock: l})
	redistest.Eventually(t, "a place in the queue", func() bool { return waiter.finished() || places() > before })
	waiter.wantWaiting()
	return waiter
}

// together is not t.Parallel, which would run only one case for each core: they mostly wait.
func together[Case any](t *testing.T, cases map[string]Case, play func(*testing.T, Case)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { play(t, c) }) })
	}
	running.Wait()
}

var (
	plain     = peer.Lock{Kind: "lock"}
	mutex     = peer.Lock{Kind: "mutex"}
	reader    = peer.Lock{Kind: "read"}
	writer    = peer.Lock{Kind: "write"}
	onePermit = semaphore(1)
)

func semaphore(permits int) peer.Lock { return peer.Lock{Kind: "semaphore", Permits: permits} }

func multi(members ...string) peer.Lock { return peer.Lock{Kind: "multi", Names: members} }

func with(l peer.Lock, options ...string) peer.Lock {
	l.Options = slices.Concat(l.Options, options)
	return l
}

// named puts the test's name before the lock's names. A lock that has none is called "a".
func named(t *testing.T, l peer.Lock) peer.Lock {
	if l.Names = slices.Clone(l.Names); l.Names == nil {
		l.Names = []string{"a"}
	}
	for i, name := range l.Names {
		l.Names[i] = t.Name() + ":" + name
	}
	return l
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
