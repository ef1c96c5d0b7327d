package exclusion

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// withReplica runs test on a server and on a Cluster. The master is that of slot 0.
func withReplica(t *testing.T, test func(f *Fixture, master, replica *redistest.Server)) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		f, s := StartRedis(t)
		test(f, s, s.AddReplica())
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		f, c := StartCluster(t, 2, 1)
		test(f, c.Servers[0], c.ReplicaOf(c.Servers[0]))
	})
}

func TestReplicaAckGrantsAndJoins(t *testing.T) {
	withReplica(t, func(f *Fixture, _, replica *redistest.Server) {
		sure, hasty := f.Client(leash.WithReplicaAck(1, Patience)), f.Client(leash.WithReplicaAck(1, Briefly/5))
		for _, k := range Kinds(Lockable, InOneSlot) {
			f.Caller(sure, k, InSlot(k.Name, 0)).Passes()
		}
		fenced := InSlot("with a token", 0)
		f.Caller(sure, LockKind, fenced, leash.Fenced()).Lock()
		Equal(f, len(replica.Strings("KEYS", fenced)), 1)

		replica.Pause()
		for _, k := range Kinds(Lockable, InOneSlot) {
			name := InSlot(k.Name, 0)
			f.Is(f.Caller(hasty, k, name).Fails(), leash.ErrNotReplicated)
			f.Rival(f.Client(), k, name).Passes() // the grant was undone: its lease outlasts the test
		}
		replica.Resume()
		f.Caller(sure, LockKind, InSlot("again", 0)).Passes()
	})
}

func TestReplicaAckCoversARepeatedAcquire(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		replica := f.Server.AddReplica()
		proxy := f.Proxy()
		own := f.Caller(f.Open(proxy.URL(), leash.WithReplicaAck(1, Briefly)), k, "n")
		proxy.DropReply(f.Loaded(k.Scripts + "acquire"))
		replica.Pause()
		// The repeat comes on a new connection. Unless it writes, WAIT has nothing to wait for.
		f.Is(own.Fails(), leash.ErrNotReplicated)
		f.Rival(f.Client(), k, "n").Passes()
	})
}

func TestReplicaAckRenewals(t *testing.T) {
	withReplica(t, func(f *Fixture, _, replica *redistest.Server) {
		c, renewals := f.Renewing(f.URL, 2*FaultLease, leash.WithReplicaAck(1, 2*time.Second))
		holds := map[string]*leash.Hold{}
		for _, k := range Kinds(Lockable, InOneSlot) {
			name := InSlot(k.Name, 0)
			holds[name] = f.Caller(c, k, name).Lock()
		}
		for name, hold := range holds {
			renewals.Await(time.Time{}, name, hold)
		}

		replica.Pause()
		f.Eventually("an unacknowledged renewal", func() bool { return errors.Is(renewals.Failure(), leash.ErrNotReplicated) })
		for _, hold := range holds {
			f.IsLost(hold)
		}
	})
}

func TestReplicaAckIDBlocks(t *testing.T) {
	withReplica(t, func(f *Fixture, _, replica *redistest.Server) {
		sure, hasty := f.Client(leash.WithReplicaAck(1, Patience)), f.Client(leash.WithReplicaAck(1, Briefly/5))
		for name, opts := range map[string][]idgen.Option{
			InSlot("plain", 0):   {idgen.Block(1), idgen.Start(1)},
			InSlot("stepped", 0): {idgen.Block(1), idgen.Start(1), idgen.Step(10)},
			InSlot("clocked", 0): {idgen.Block(1), idgen.ClockFloor()},
		} {
			first, err := sure.GetIDGenerator(name, opts...).Next(f.Ctx)
			f.OK(err)
			replica.Pause()
			f.Is(ErrorOf(hasty.GetIDGenerator(name, opts...).Next(f.Ctx)), leash.ErrNotReplicated)
			replica.Resume()
			second, err := sure.GetIDGenerator(name, opts...).Next(f.Ctx)
			f.OK(err)
			Equal(f, second > first, true)
		}
	})
}

func TestReplicaAckFollowsAMigratingSlot(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 1)
	sure, hasty := f.Client(leash.WithReplicaAck(1, Patience)), f.Client(leash.WithReplicaAck(1, Briefly/5))
	name, target := InSlot("n", 0), c.Servers[1]
	targetsReplica := c.ReplicaOf(target)
	f.Caller(sure, LockKind, name).Passes()
	migration := c.BeginMigration(name, target)
	for _, next := range []func(){migration.Finish, func() {}} { // first by ASK, then by MOVED
		f.Caller(sure, LockKind, name).Passes()
		targetsReplica.Pause() // the source's replica would still acknowledge
		f.Is(f.Caller(hasty, LockKind, name).Try(), leash.ErrNotReplicated)
		targetsReplica.Resume()
		f.Caller(sure, LockKind, name).Passes()
		next()
	}
}

func TestReplicaAckKeepsAGrantOverAFailover(t *testing.T) {
	t.Parallel()
	f, c := StartFailoverCluster(t)
	name := InSlot("n", 0)
	master := c.MasterOf(name)
	c.ReplicaOf(master)
	holder := f.Client(leash.WithReplicaAck(1, Patience))
	hold := f.Caller(holder, LockKind, name).Lock()
	master.Kill()
	c.AwaitPromotion(master)
	f.Caller(f.Client(), LockKind, name).IsKeptOut()
	f.OK(hold.Unlock())

	// The successor has no replica yet.
	master.Restart()
	c.ReplicaOf(c.MasterOf(name))
	f.Caller(holder, LockKind, name).Passes()
}

// This is the loss that docs/safety.md warns of.
func TestAsynchronousReplicationLosesALock(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	replica := s.AddReplica()
	replica.Do("REPLICAOF", "NO", "ONE") // promoted before the grant has reached it
	first := f.Caller(f.Client(), LockKind, "n", leash.Fenced()).Lock()
	second := f.Caller(f.Open(replica.URL()), LockKind, "n", leash.Fenced()).Lock()
	f.OK(context.Cause(first.Context()))

	older, _ := leash.Token(first.Context(), "n")
	newer, _ := leash.Token(second.Context(), "n")
	Equal(f, newer > older, true)
	f.Is(f.Caller(f.Client(leash.WithReplicaAck(1, Briefly/5)), LockKind, "other").Try(), leash.ErrNotReplicated)
}

func TestReplicaAckIsNotStalledByAFrozenNodeOfAnotherShard(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 1)
	client := f.Open(f.URL+"&dial_timeout=1h&write_timeout=1h", leash.WithReplicaAck(1, Patience))
	f.OK(client.Ping(f.Ctx))
	c.ReplicaOf(c.Servers[1]).Pause()
	for slot := range 30 { // the master of each must be found anew
		f.Caller(client, LockKind, InSlot("n", slot)).Passes()
	}
}

func TestReplicaAckCrowdKeepsToThePoolAndLosesNoHold(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	s.AddReplica()
	proxy := f.Proxy()
	proxy.SetDelay(50 * time.Millisecond)
	c, renewals := f.Renewing(proxy.URL(), 6*time.Second, leash.WithReplicaAck(1, time.Second))
	hold := f.Caller(c, LockKind, "kept").Lock()

	const crowd, pool = 2000, 16
	var served atomic.Int64
	f.Repeat(crowd, func(ctx context.Context, i int) error {
		h, err := c.GetLock(strconv.Itoa(i)).Lock(ctx)
		if err == nil {
			err = h.Unlock()
		}
		if err == nil {
			served.Add(1)
		}
		time.Sleep(Briefly)
		return nil
	})
	f.Eventually("as many grants as callers", func() bool { return served.Load() >= crowd })
	renewals.Await(time.Now(), "kept", hold)
	Between(f, "the number of connections", proxy.Conns(), 1, pool+1)
	Between(f, "the number of WAITs", s.Calls("wait"), 1, served.Load()/2)
}
