package faults

import (
	"net/url"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// appRules are those that docs/connecting.md gives, less the channels.
const appRules = "on >app-secret resetchannels ~app:* +@all -@dangerous +role +cluster|slots"

// restrict makes the fixture's clients log in as a user that is confined to the prefix "app:".
func (f *fixture) restrict(channels string, servers ...*redistest.Server) {
	f.Helper()
	for _, s := range servers {
		s.Do(strings.Fields("ACL SETUSER app " + appRules + " " + channels)...)
	}
	f.url, f.prefix = f.withUser(url.UserPassword("app", "app-secret")), "app:"
}

func (f *fixture) withUser(user *url.Userinfo) string {
	f.Helper()
	u, err := url.Parse(f.url)
	f.ok(err)
	u.User = user
	return u.String()
}

func recordLog() (leash.Option, *observer.ObservedLogs) {
	core, logs := observer.New(zap.DebugLevel)
	return leash.WithLogger(zap.New(core)), logs
}

func TestPrefixACLWorksInFull(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*fixture, []*redistest.Server){
		"standalone": func(t *testing.T) (*fixture, []*redistest.Server) {
			f, s := standalone(t)
			return f, []*redistest.Server{s}
		},
		"sentinel": func(t *testing.T) (*fixture, []*redistest.Server) {
			f, s := sentinel(t, "", "")
			return f, s.Servers
		},
		"cluster": func(t *testing.T) (*fixture, []*redistest.Server) {
			f, c := steadyCluster(t, 2, 0)
			return f, c.Servers
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, servers := start(t)
			f.restrict("&app:*", servers...)
			logger, logs := recordLog()
			scene := f.stage(0, 2*shortLease, logger)
			f.awaitSubscriber(servers...)
			scene.isRenewed()
			for _, p := range scene.parts {
				if p.kind.recount != "" {
					f.seat(scene.holder, p.kind, p.name).under(p.hold.Context()).passes()
				}
			}
			scene.finish()
			useTheRest(f, scene.holder)
			equal(f, logs.FilterMessageSnippet("subscribe").Len(), 0)
		})
	}
}

// useTheRest calls what a scene does not.
func useTheRest(f *fixture, c *leash.Client) {
	f.Helper()
	f.ok(c.Ping(f.ctx))
	first := f.token(c, "fenced")
	equal(f, f.token(c, "fenced") > first, true)

	hold := f.seat(c, lockKind, "fair", leash.Fair()).lock()
	status, err := c.GetLock("fair").Status(f.ctx)
	f.ok(err)
	equal(f, status.Locked, true)
	f.ok(errorOf(c.GetLock("fair").ForceUnlock(f.ctx)))
	f.isLost(hold)

	f.ok(errorOf(c.GetAtomicLong("long").IncrementAndGet(f.ctx)))
	f.ok(errorOf(c.GetIDGenerator("plain", idgen.Start(1)).Next(f.ctx)))
	f.ok(errorOf(c.GetIDGenerator("striped", idgen.Stripes(4), idgen.Block(1)).NextN(f.ctx, 8)))
	f.ok(errorOf(c.GetIDGenerator("clocked", idgen.ClockFloor()).Next(f.ctx)))
	f.ok(errorOf(c.GetOrderNumbers("orders").Next(f.ctx)))
}

func TestACLWithoutChannelsRechecksAndWarnsOnce(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.restrict("", s)
	logger, logs := recordLog()
	warnings := func() int { return logs.FilterMessageSnippet("cannot subscribe").Len() }
	scene := f.stage(0, 2*shortLease, logger)
	f.eventually("the warning", func() bool { return warnings() > 0 })
	scene.isRenewed()
	scene.finish()
	useTheRest(f, scene.holder)
	equal(f, warnings(), 1)
}

func TestACLWithoutChannelsWarnsALatchWaiter(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.restrict("", s)
	logger, logs := recordLog()
	latch := f.client(logger).GetCountDownLatch("n")
	f.ok(errorOf(latch.TrySetCount(f.ctx, 1)))
	opened := start(func() error { return latch.Wait(f.ctx) })
	f.eventually("the warning", func() bool { return logs.FilterMessageSnippet("cannot subscribe").Len() == 1 })
	f.ok(latch.CountDown(f.ctx))
	f.ok(receive(f, opened))
}

func TestKeyOutsideTheACLFailsAtOnce(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.restrict("&app:*", s)
	err := receive(f, f.seat(f.client(leash.WithKeyPrefix("other:")), lockKind, "n").begin()).err
	f.outage(err)
	f.mentions(err, "NOPERM")
}

func (f *fixture) mentions(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Fatalf("the error %v does not mention %q", err, text)
	}
}
