package exclusion

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// split moves the locks and leaves their side keys behind.
func split(w *Workload, m *redistest.Migration) {
	for _, l := range w.Locks {
		m.MoveKeys(l.Name)
	}
}

func TestSlotMigrationUnderHeldAwaitedAndRenewedLocks(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 0)
	w := f.Workload(0, 2*FaultLease)
	migration := c.BeginMigration(w.Latch, c.Servers[1])
	w.IsRenewed()

	split(w, migration)
	moved := time.Now()
	for _, p := range w.Locks {
		if !p.Kind.SideLeases { // the others renew two keys, so they wait until both are on one node
			w.Renewals.Await(moved, p.Name, p.Hold)
		}
	}
	migration.MoveKeys()
	w.IsRenewed()

	migration.Finish()
	w.IsRenewed()
	w.Finish()
}

func TestUnlockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	for stage, advance := range map[string]func(*Workload, *redistest.Migration){
		"no key moved":   func(*Workload, *redistest.Migration) {},
		"keys split":     split,
		"all keys moved": func(_ *Workload, m *redistest.Migration) { m.MoveKeys() },
	} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			f, c := StartCluster(t, 2, 0)
			w := f.Workload(0, Forever)
			migration := c.BeginMigration(w.Latch, c.Servers[1])
			advance(w, migration)
			w.Reenters()
			w.Unlock()
			migration.Finish()
			w.AdmitWaiters()
		})
	}
}

func TestLockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 0)
	one, other := f.Client(), f.Client()
	callers := map[string]Caller{}
	for _, k := range Kinds(Lockable, InOneSlot) {
		callers[k.Name] = f.Caller(one, k, InSlot(k.Name, 0))
	}
	migration := c.BeginMigration(InSlot("any", 0), c.Servers[1])

	// These need one key only, and go on as usual.
	for _, k := range Kinds(Lockable, InOneSlot, func(k Kind) bool { return !k.SideLeases && !k.Fair && !k.Fenced }) {
		hold := callers[k.Name].Lock()
		f.Caller(other, k, InSlot(k.Name, 0)).IsKeptOut()
		f.OK(hold.Unlock())
		delete(callers, k.Name)
	}
	latch := one.GetCountDownLatch(InSlot("latch", 0))
	f.OK(ErrorOf(latch.TrySetCount(f.Ctx, 1)))
	f.OK(latch.CountDown(f.Ctx))
	f.OK(latch.Wait(f.Ctx))

	// The others wait for the slot to settle, as in an outage.
	var waiting []<-chan Outcome
	for _, caller := range callers {
		waiting = append(waiting, caller.Begin())
	}
	f.IsOutage(f.Caller(other, ReadKind, InSlot("impatient", 0), leash.MaxWait(Briefly)).Fails())
	migration.Finish()
	for _, result := range waiting {
		f.OK(f.Granted(result).Unlock())
	}
}

// Redis 6.2 redirects a call if any of its keys is missing, such as an empty queue. The node that it names has no lock yet.
func TestALockThatHasNotMovedExcludesDuringSlotMigration(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 1)
	kinds := Kinds(Exclusive, InOneSlot)
	for _, k := range kinds {
		f.Caller(f.Client(), k, InSlot(k.Name, 0)).Lock()
	}
	c.BeginMigration(InSlot("any", 0), c.Servers[1])
	var rivals []<-chan Outcome
	for _, client := range []*leash.Client{f.Client(), f.Client(leash.WithReplicaAck(1, Patience))} {
		for _, k := range kinds {
			rivals = append(rivals, f.Caller(client, k, InSlot(k.Name, 0)).Within(2*Briefly).Begin())
		}
	}
	for _, rival := range rivals {
		f.Is(Receive(f, rival).Err, context.DeadlineExceeded)
	}
}

func TestForceUnlockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 0)
	name := InSlot("n", 0)
	hold := f.Caller(f.Client(), LockKind, name).Lock()
	c.BeginMigration(name, c.Servers[1])
	f.Frees(f.Client(leash.WithOutageTimeout(10 * time.Second)).GetLock(name))
	f.Is(hold.Unlock(), leash.ErrLost)
}
