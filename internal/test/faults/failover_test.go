package faults

import (
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// failoverLease outlasts an election on a busy machine.
const failoverLease = 24 * time.Second

func TestSentinelFailoverPlanned(t *testing.T) {
	surviveSentinelFailover(t, func(s *redistest.Sentinel) *redistest.Server { return s.Failover() })
}

func TestSentinelFailoverByKill(t *testing.T) {
	surviveSentinelFailover(t, func(s *redistest.Sentinel) *redistest.Server {
		master := s.Master()
		master.Kill()
		return s.AwaitPromotion(master)
	})
}

func TestSentinelFailoverByFreeze(t *testing.T) {
	surviveSentinelFailover(t, func(s *redistest.Sentinel) *redistest.Server {
		master := s.Master()
		master.Pause()
		return s.AwaitPromotion(master)
	})
}

func surviveSentinelFailover(t *testing.T, failOver func(*redistest.Sentinel) *redistest.Server) {
	t.Parallel()
	f, s := sentinel(t, "data-secret", "sentinel-secret")
	scene := f.stage(0, failoverLease)
	before := f.token(scene.holder, "fenced")
	f.awaitReplication(s.Master(), s.Replica())

	successor := failOver(s)
	f.awaitSubscriber(successor)
	scene.isRenewed()
	scene.finish()
	equal(f, f.token(scene.holder, "fenced") > before, true)
}

// A managed Redis has one address, which moves. The old master may keep its connections.
func TestFailoverBehindOneAddress(t *testing.T) {
	t.Parallel()
	master := redistest.Start(t)
	successor, address := master.AddReplica(), redistest.NewProxy(t, master.Addr)
	f := newFixture(t, address.URL(), func(string) *redistest.Node { return master.Node })
	scene := f.stage(0, failoverLease/2)
	f.awaitReplication(master, successor)

	host, port, _ := net.SplitHostPort(successor.Addr)
	successor.Do("REPLICAOF", "NO", "ONE")
	address.Retarget(successor.Addr)
	master.Do("REPLICAOF", host, port)
	scene.isRenewed()
	f.awaitSubscriber(successor)
	scene.finish()
}

func TestClusterFailoverPlanned(t *testing.T) {
	surviveClusterFailover(t, (*redistest.Cluster).Failover)
}

func TestClusterFailoverByKill(t *testing.T) {
	surviveClusterFailover(t, func(c *redistest.Cluster, master *redistest.Server) *redistest.Server {
		master.Kill()
		return c.AwaitPromotion(master)
	})
}

func TestClusterFailoverByFreeze(t *testing.T) {
	surviveClusterFailover(t, func(c *redistest.Cluster, master *redistest.Server) *redistest.Server {
		master.Pause()
		return c.AwaitPromotion(master)
	})
}

func surviveClusterFailover(t *testing.T, failOver func(*redistest.Cluster, *redistest.Server) *redistest.Server) {
	t.Parallel()
	f, c := cluster(t, 3, 1)
	fenced := inSlot("fenced", 0)
	master := c.MasterOf(fenced)
	replica := c.ReplicaOf(master)
	scene := f.stage(0, failoverLease)
	before := f.token(scene.holder, fenced)
	f.awaitReplication(master, replica)

	failOver(c, master)
	scene.isRenewed()
	scene.finish()
	equal(f, f.token(scene.holder, fenced) > before, true)
}

func TestKilledClusterMasterCostsNoOtherLocks(t *testing.T) {
	surviveDeadMaster(t, (*redistest.Server).Kill)
}

func TestFrozenClusterMasterCostsNoOtherLocks(t *testing.T) {
	surviveDeadMaster(t, (*redistest.Server).Pause)
}

func surviveDeadMaster(t *testing.T, die func(*redistest.Server)) {
	t.Parallel()
	f, c := steadyCluster(t, 3, 0)
	const doomedSlot, safeSlot = 0, keys.Slots - 1
	scene := f.stage(safeSlot, 2*shortLease)
	// They fill several waves of renewals, none of which is answered.
	var doomed []*leash.Hold
	for i := range 300 {
		doomed = append(doomed, f.seat(scene.holder, lockKind, inSlot(strconv.Itoa(i), doomedSlot)).lock())
	}

	die(c.MasterOf(inSlot("any", doomedSlot)))
	for _, hold := range doomed {
		f.isLost(hold)
	}
	scene.isRenewed()
	scene.finish()

	newcomer := f.client(leash.WithOutageTimeout(10 * time.Second))
	f.seat(newcomer, lockKind, inSlot("new", safeSlot)).passes()
	f.outage(receive(f, f.seat(newcomer, lockKind, inSlot("new", doomedSlot), leash.MaxWait(briefly)).begin()).err)
}
