package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

// withReplica runs test on a server and on a Cluster. The master is that of slot 0.
func withReplica(t *testing.T, test func(f *fixture, master, replica *redistest.Server)) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		f, s := standalone(t)
		test(f, s, s.AddReplica())
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		f, c := steadyCluster(t, 2, 1)
		test(f, c.Servers[0], c.ReplicaOf(c.Servers[0]))
	})
}

func TestReplicaAckGrantsAndJoins(t *testing.T) {
	withReplica(t, func(f *fixture, _, replica *redistest.Server) {
		sure, hasty := f.client(leash.WithReplicaAck(1, patience)), f.client(leash.WithReplicaAck(1, briefly/5))
		for _, k := range kinds {
			f.seat(sure, k, inSlot(k.name, 0)).passes()
		}
		fenced := inSlot("fenced", 0)
		f.seat(sure, lockKind, fenced, leash.Fenced()).lock()
		equal(f, len(replica.Strings("KEYS", fenced)), 1)

		replica.Pause()
		for _, k := range kinds {
			name := inSlot(k.name, 0)
			f.is(receive(f, f.seat(hasty, k, name).begin()).err, leash.ErrNotReplicated)
			f.rival(f.client(), k, name).passes() // the grant was undone: its lease outlasts the test
		}
		replica.Resume()
		f.seat(sure, lockKind, inSlot("again", 0)).passes()
	})
}

func TestReplicaAckCoversARepeatedAcquire(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		replica := s.AddReplica()
		proxy := redistest.NewProxy(f, s.Addr)
		own := f.seat(f.open(proxy.URL(), leash.WithReplicaAck(1, briefly)), k, "n")
		proxy.DropReply(loaded(s, k.acquire))
		replica.Pause()
		// The repeat comes on a new connection. Unless it writes, WAIT has nothing to wait for.
		f.is(receive(f, own.begin()).err, leash.ErrNotReplicated)
		f.rival(f.client(), k, "n").passes()
	})
}

func TestReplicaAckRenewals(t *testing.T) {
	withReplica(t, func(f *fixture, _, replica *redistest.Server) {
		c, renewals := f.renewing(f.url, 2*shortLease, leash.WithReplicaAck(1, 2*time.Second))
		holds := map[string]*leash.Hold{}
		for _, k := range kinds {
			name := inSlot(k.name, 0)
			holds[name] = f.seat(c, k, name).lock()
		}
		for name, hold := range holds {
			renewals.await(f, time.Time{}, name, hold)
		}

		replica.Pause()
		f.eventually("an unacknowledged renewal", func() bool { return errors.Is(renewals.failure(), leash.ErrNotReplicated) })
		for _, hold := range holds {
			f.isLost(hold)
		}
	})
}

func TestReplicaAckIDBlocks(t *testing.T) {
	withReplica(t, func(f *fixture, _, replica *redistest.Server) {
		sure, hasty := f.client(leash.WithReplicaAck(1, patience)), f.client(leash.WithReplicaAck(1, briefly/5))
		for name, opts := range map[string][]idgen.Option{
			inSlot("plain", 0):   {idgen.Block(1), idgen.Start(1)},
			inSlot("stepped", 0): {idgen.Block(1), idgen.Start(1), idgen.Step(10)},
			inSlot("clocked", 0): {idgen.Block(1), idgen.ClockFloor()},
		} {
			first, err := sure.GetIDGenerator(name, opts...).Next(f.ctx)
			f.ok(err)
			replica.Pause()
			f.is(errorOf(hasty.GetIDGenerator(name, opts...).Next(f.ctx)), leash.ErrNotReplicated)
			replica.Resume()
			second, err := sure.GetIDGenerator(name, opts...).Next(f.ctx)
			f.ok(err)
			equal(f, second > first, true)
		}
	})
}

func TestReplicaAckFollowsAMigratingSlot(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 1)
	sure, hasty := f.client(leash.WithReplicaAck(1, patience)), f.client(leash.WithReplicaAck(1, briefly/5))
	name, target := inSlot("n", 0), c.Servers[1]
	targetsReplica := c.ReplicaOf(target)
	f.seat(sure, lockKind, name).passes()
	migration := c.BeginMigration(name, target)
	for _, next := range []func(){migration.Finish, func() {}} { // first by ASK, then by MOVED
		f.seat(sure, lockKind, name).passes()
		targetsReplica.Pause() // the source's replica would still acknowledge
		f.is(f.seat(hasty, lockKind, name).try(), leash.ErrNotReplicated)
		targetsReplica.Resume()
		f.seat(sure, lockKind, name).passes()
		next()
	}
}

func TestReplicaAckKeepsAGrantOverAFailover(t *testing.T) {
	t.Parallel()
	f, c := cluster(t, 3, 1)
	name := inSlot("n", 0)
	master := c.MasterOf(name)
	c.ReplicaOf(master)
	holder := f.client(leash.WithReplicaAck(1, patience))
	hold := f.seat(holder, lockKind, name).lock()
	master.Kill()
	c.AwaitPromotion(master)
	f.seat(f.client(), lockKind, name).isKeptOut()
	f.ok(hold.Unlock())

	// The successor has no replica yet.
	master.Restart()
	c.ReplicaOf(c.MasterOf(name))
	f.seat(holder, lockKind, name).passes()
}

// This is the loss that docs/safety.md warns of.
func TestAsynchronousReplicationLosesALock(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	replica := s.AddReplica()
	replica.Do("REPLICAOF", "NO", "ONE") // promoted before the grant has reached it
	first := f.seat(f.client(), lockKind, "n", leash.Fenced()).lock()
	second := f.seat(f.open(replica.URL()), lockKind, "n", leash.Fenced()).lock()
	f.isLive(first)

	older, _ := leash.Token(first.Context(), "n")
	newer, _ := leash.Token(second.Context(), "n")
	equal(f, newer > older, true)
	f.is(f.seat(f.client(leash.WithReplicaAck(1, briefly/5)), lockKind, "other").try(), leash.ErrNotReplicated)
}

func TestReplicaAckIsNotStalledByAFrozenNodeOfAnotherShard(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 1)
	client := f.open(f.url+"&dial_timeout=1h&write_timeout=1h", leash.WithReplicaAck(1, patience))
	f.ok(client.Ping(f.ctx))
	c.ReplicaOf(c.Servers[1]).Pause()
	for slot := range 30 { // the master of each must be found anew
		f.seat(client, lockKind, inSlot("n", slot)).passes()
	}
}
