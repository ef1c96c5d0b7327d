package singleton

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/once"
)

const (
	// name is each test's job, under a key prefix of its own.
	name = "job"
	// briefLease is for the clients that are meant to lose it. All others have an hour.
	briefLease = time.Second
)

func TestMain(m *testing.M) {
	Roles["cron"], Roles["stuck"], Roles["candidate"] = asChild(beCron), asChild(beStuck), asChild(beCandidate)
	Main(m)
}

func onEveryServer(t *testing.T, tests Tests) {
	for title, test := range tests {
		tests[title] = func(f *Fixture) {
			f.Prefix, f.Key = f.Name()+":", f.Name()+":"+name
			f.Options = []leash.Option{leash.WithLease(Forever), leash.WithOutageTimeout(time.Minute)}
			test(f)
		}
	}
	RunOn(t, EveryServer, tests)
}

// proxyOfJob returns the proxy that carries the job's scripts.
func proxyOfJob(f *Fixture, n Network) *redistest.Proxy {
	for address, node := range f.Nodes {
		if node == f.Redis() {
			return n[address]
		}
	}
	panic("the job's master is not among the nodes")
}

// keysLeft leaves out the counter of tokens, which lasts for a day.
func keysLeft(f *Fixture) (left []string) {
	for _, node := range f.Nodes {
		left = append(left, slices.DeleteFunc(node.Keys(), func(key string) bool {
			return !strings.HasPrefix(key, f.Prefix) || strings.HasPrefix(key, keys.Fence(f.Prefix, key, false))
		})...)
	}
	return left
}

func wantNoKeys(f *Fixture) {
	f.Helper()
	Equal(f, strings.Join(keysLeft(f), " "), "")
}

func awaitNoKeys(f *Fixture) {
	f.Helper()
	f.Eventually("the last key to go", func() bool { return len(keysLeft(f)) == 0 })
}

// byMessage shows that a waiter is woken: a try begins to wait, and ends before its first recheck could be due.
// A busy machine only costs more tries. The first does not count, as a new subscription wakes its waiters too.
func byMessage(f *Fixture, what string, try func()) {
	f.Helper()
	try()
	for range 15 {
		began := time.Now()
		try()
		if time.Since(began) < engine.Heartbeat {
			return
		}
	}
	f.Fatalf("%s never came before a recheck", what)
}

func TestInvalid(t *testing.T) {
	onEveryServer(t, Tests{"once": testBadOnce, "election": testBadElection})
}

var badNames = []string{"", strings.Repeat("x", 1025)}

func refusesOnce(f *Fixture, o *once.Once) {
	f.Helper()
	gives(f, do(f, o, returning("ran")), "", leash.ErrInvalid)
	f.Is(ErrorOf(o.Forget(f.Ctx)), leash.ErrInvalid)
}

func refusesElection(f *Fixture, e *election.Election) {
	f.Helper()
	f.Is(e.Run(f.Ctx, "a", Nothing), leash.ErrInvalid)
	f.Is(ErrorOf(e.Leader(f.Ctx)), leash.ErrInvalid)
	var yielded []error
	for _, err := range e.Watch(f.Ctx) {
		yielded = append(yielded, err)
	}
	Equal(f, len(yielded), 1)
	f.Is(yielded[0], leash.ErrInvalid)
}

func testBadOnce(f *Fixture) {
	c := f.Client()
	for _, bad := range badNames {
		refusesOnce(f, c.GetOnce(bad, time.Hour))
	}
	for _, keep := range []time.Duration{math.MinInt64, 0, 3*time.Second - 1, math.MaxInt64} {
		refusesOnce(f, c.GetOnce(name, keep))
	}
	for _, option := range []leash.LockOption{
		nil, leash.Fair(), leash.FixedLease(time.Hour), leash.RedissonTokens(), leash.Permits(1), leash.MaxWait(-1), leash.MaxHold(0),
	} {
		refusesOnce(f, job(c, option))
	}
	gives(f, do(f, job(c), nil), "", leash.ErrInvalid)
	wantNoKeys(f)
}

func testBadElection(f *Fixture) {
	c := f.Client()
	for _, bad := range badNames {
		refusesElection(f, c.GetElection(bad))
		f.Is(c.GetElection(name).Run(f.Ctx, bad, Nothing), leash.ErrInvalid)
	}
	for _, option := range []leash.LockOption{nil, leash.MaxWait(time.Second), leash.MaxHold(time.Hour), leash.Fair(), leash.RecheckEvery(-1)} {
		refusesElection(f, c.GetElection(name, option))
	}
	f.Is(c.GetElection(name).Run(f.Ctx, "a", nil), leash.ErrInvalid)
	wantNoKeys(f)
}
