package products

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// watchedClient has its warnings recorded.
func (f *fixture) watchedClient() (*leash.Client, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	return f.client(leash.WithLogger(zap.New(core))), logs
}

// onlyWarning waits for it, and returns it with its fields.
func (f *fixture) onlyWarning(logs *observer.ObservedLogs) string {
	f.Helper()
	redistest.Eventually(f, "a warning", func() bool { return logs.Len() > 0 })
	equal(f, logs.Len(), 1)
	return fmt.Sprint(logs.All()[0].Message, logs.All()[0].ContextMap())
}

// behindATokenCheck refuses the one login that takes countdown to zero.
func behindATokenCheck(t *testing.T, query string) (f *fixture, redis *redistest.Node, countdown *atomic.Int32) {
	t.Parallel()
	server, countdown := redistest.Start(t, "--requirepass", "token"), new(atomic.Int32)
	return newFixture(t, "redis://:token@"+startRewriter(t, server.Addr, func(command []string) []string {
		if i := slices.Index(command, "token"); i >= 0 && countdown.Add(-1) == 0 {
			command[i] = "stale"
		}
		return command
	})+query), server.Node, countdown
}

func TestStaleTokenAtTheSubscribersDial(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		query string
		login int32
	}{"RESP3": {"", 1}, "RESP2": {"?protocol=2", 1}, "RESP2's second connection": {"?protocol=2", 2}} {
		t.Run(name, func(t *testing.T) {
			f, redis, countdown := behindATokenCheck(t, test.query)
			hold := f.lock(f.client().GetLock("stock"))
			waiter, logs := f.watchedClient()
			f.ok(waiter.Ping(f.ctx))
			countdown.Store(test.login)
			done := f.waitFor(redis, "stock", waiter.GetLock("stock"))
			f.awaitListeners(1, redis)
			f.ok(hold.Unlock())
			f.ok(<-done)
			warning := f.onlyWarning(logs)
			equal(f, strings.Contains(warning, "WRONGPASS") && !strings.Contains(warning, "ACL"), true)
		})
	}
}

func TestStuckLoggerHoldsUpNeitherWakeUpsNorClose(t *testing.T) {
	f, redis, countdown := behindATokenCheck(t, "")
	core, _ := observer.New(zap.WarnLevel)
	stuck := zap.New(core, zap.Hooks(func(zapcore.Entry) error { <-t.Context().Done(); return nil }))
	hold, waiter := f.lock(f.client().GetLock("stock")), f.client(leash.WithLogger(stuck))
	f.ok(waiter.Ping(f.ctx))
	countdown.Store(1)
	done := f.waitFor(redis, "stock", waiter.GetLock("stock"))
	f.awaitListeners(1, redis)
	f.ok(hold.Unlock())
	f.ok(<-done)
	f.ok(waiter.Close())
}

func TestWakeUpsAvoidADeadMaster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0, "--cluster-require-full-coverage", "no", "--cluster-node-timeout", "15000")
	f, home := newFixture(t, cluster.URL()), cluster.MasterOf("stock")
	others := slices.DeleteFunc(cluster.Masters(), func(s *redistest.Server) bool { return s == home })
	hold := f.lock(f.client().GetLock("stock"))
	clients := make([]*leash.Client, 16) // a third of their channels hash to any one master
	for i := range clients {
		clients[i] = f.client()
		f.ok(clients[i].Ping(f.ctx))
	}
	others[0].Kill()

	var waiters []<-chan error
	for _, c := range clients {
		waiters = append(waiters, f.waitFor(home.Node, "stock", c.GetLock("stock")))
	}
	f.awaitListeners(len(clients), home.Node, others[1].Node)
	f.ok(hold.Unlock())
	for _, done := range waiters {
		f.ok(<-done)
	}
}
