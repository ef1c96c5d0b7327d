package products

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestStaleTokenAtTheSubscribersDial(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "token")
	var stale atomic.Bool
	f := newFixture(t, "redis://:token@"+startRewriter(t, server.Addr, func(command []string) []string {
		if i := slices.Index(command, "token"); i >= 0 && stale.Swap(false) {
			command[i] = "stale"
		}
		return command
	}))
	core, logs := observer.New(zap.WarnLevel)
	hold, waiter := f.lock(f.client().GetLock("stock")), f.client(leash.WithLogger(zap.New(core)))
	f.ok(waiter.Ping(f.ctx))
	stale.Store(true)
	done := f.waitFor(server.Node, "stock", waiter.GetLock("stock"))
	f.awaitListeners(1, server.Node)
	f.ok(hold.Unlock())
	f.ok(<-done)

	equal(f, logs.Len(), 1)
	equal(f, strings.Contains(logs.All()[0].Message, "ACL"), false)
	equal(f, strings.Contains(fmt.Sprint(logs.All()[0].ContextMap()), "WRONGPASS"), true)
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
