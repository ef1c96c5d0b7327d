package faults

import (
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// migrate begins to move the scene's slot, which lies on the first master, to the second.
func (s *scene) migrate(c *redistest.Cluster) *redistest.Migration {
	return c.BeginMigration(s.latch, c.Servers[1])
}

// split moves the locks and leaves their side keys behind.
func (s *scene) split(m *redistest.Migration) {
	for _, p := range s.parts {
		m.MoveKeys(p.name)
	}
}

func TestSlotMigrationUnderHeldAwaitedAndRenewedLocks(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 0)
	scene := f.stage(0, 2*shortLease)
	migration := scene.migrate(c)
	scene.isRenewed()

	scene.split(migration)
	moved := time.Now()
	for _, p := range scene.parts {
		if p.kind.name != readKind.name && p.kind.name != importerKind.name {
			scene.renewals.await(f, moved, p.name, p.hold)
		} // the other two renew two keys, so they wait until both are on one node
	}
	migration.MoveKeys()
	scene.isRenewed()

	migration.Finish()
	scene.isRenewed()
	scene.finish()
}

func TestUnlockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	for stage, advance := range map[string]func(*scene, *redistest.Migration){
		"no key moved":   func(*scene, *redistest.Migration) {},
		"keys split":     (*scene).split,
		"all keys moved": func(_ *scene, m *redistest.Migration) { m.MoveKeys() },
	} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			f, c := steadyCluster(t, 2, 0)
			scene := f.stage(0, forever)
			migration := scene.migrate(c)
			advance(scene, migration)
			for _, p := range scene.parts {
				if p.kind.recount != "" {
					f.seat(scene.holder, p.kind, p.name).under(p.hold.Context()).passes()
				}
			}
			scene.isUndisturbed()
			scene.unlock()
			migration.Finish()
			scene.admitWaiters()
		})
	}
}

func TestLockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 0)
	one, other := f.client(), f.client()
	seats := map[string]seat{}
	for _, k := range kinds {
		seats[k.name] = f.seat(one, k, inSlot(k.name, 0))
	}
	seats["fenced"] = f.seat(one, lockKind, inSlot("fenced", 0), leash.Fenced())
	seats["fair"] = f.seat(one, lockKind, inSlot("fair", 0), leash.Fair())
	migration := c.BeginMigration(inSlot("any", 0), c.Servers[1])

	// These need one key only, and go on as usual.
	for _, k := range []kind{lockKind, mutexKind, writeKind, semaphoreKind, multiKind} {
		hold := seats[k.name].lock()
		f.seat(other, k, inSlot(k.name, 0)).isKeptOut()
		f.ok(hold.Unlock())
		delete(seats, k.name)
	}
	latch := one.GetCountDownLatch(inSlot("latch", 0))
	f.ok(errorOf(latch.TrySetCount(f.ctx, 1)))
	f.ok(latch.CountDown(f.ctx))
	f.ok(latch.Wait(f.ctx))

	// The others wait for the slot to settle, as in an outage.
	var waiting []<-chan outcome
	for _, seat := range seats {
		waiting = append(waiting, seat.begin())
	}
	f.outage(receive(f, f.seat(other, readKind, inSlot("impatient", 0), leash.MaxWait(briefly)).begin()).err)
	migration.Finish()
	for _, result := range waiting {
		f.ok(f.granted(result).Unlock())
	}
}

func TestForceUnlockDuringSlotMigration(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 0)
	name := inSlot("n", 0)
	hold := f.seat(f.client(), lockKind, name).lock()
	c.BeginMigration(name, c.Servers[1])
	freed, err := f.client(leash.WithOutageTimeout(10 * time.Second)).GetLock(name).ForceUnlock(f.ctx)
	f.ok(err)
	equal(f, freed, true)
	f.is(hold.Unlock(), leash.ErrLost)
}
