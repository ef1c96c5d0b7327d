package fastpath

import (
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func TestOnlyAPlainWaiterCanBeHandedTheLock(t *testing.T) {
	cases := map[string]struct {
		client []leash.Option
		lock   []leash.LockOption
	}{
		"plain":       {},
		"fair":        {lock: []leash.LockOption{leash.Fair()}},
		"fenced":      {lock: []leash.LockOption{leash.Fenced()}},
		"fixed lease": {lock: []leash.LockOption{leash.FixedLease(time.Minute)}},
		"max hold":    {lock: []leash.LockOption{leash.MaxHold(time.Minute)}},
		"short lease": {client: []leash.Option{leash.WithLease(2 * time.Second)}},
		"replica ack": {client: []leash.Option{leash.WithReplicaAck(1, 10*time.Millisecond)}},
	}
	onEachKind(t, func(s *scene) {
		s.plant(stranger)
		for what, options := range cases {
			if what == "fair" && s.kind.name == "mutex" {
				continue
			}
			client := s.open(s.redis.URL(), options.client...)
			c := s.call(s.kind.get(client, name, append(options.lock, leash.RecheckEvery(10*time.Millisecond))...))
			attempts := 0
			redistest.Eventually(s, "attempts of a subscribed waiter", func() bool {
				p := firstPlace(s.redis, queue)
				if p.score != c.score && len(s.redis.Strings("PUBSUB", "CHANNELS", "leash:wake:"+p.owner[:36])) > 0 {
					attempts++
				}
				c.place = p
				return attempts >= 4 && (what != "plain" || p.heir != 0)
			})
			if what != "plain" && c.heir != 0 {
				s.Errorf("%s: the place can be handed the lock", what)
			}
			c.cancel()
			redistest.Eventually(s, "the waiter to leave", func() bool { return s.redis.Int("EXISTS", queue) == 0 })
		}
	})
}

func TestReleaseHandsOnlyToALivePlaceOfItsOwnSort(t *testing.T) {
	onEachKind(t, func(s *scene) {
		for _, p := range []struct {
			lasts time.Duration
			heir  int
			want  string
		}{{-time.Second, s.kind.heir, ""}, {time.Minute, 0, ""}, {time.Minute, 3 - s.kind.heir, ""}, {time.Minute, s.kind.heir, second}} {
			s.plant(stranger)
			s.enqueue(second, p.lasts, p.heir)
			equal(s.fixture, s.release(stranger, 0), 1)
			s.wantHolders(p.want)
		}
		if ttl := s.redis.Int("PTTL", name); ttl <= 0 || ttl > time.Minute.Milliseconds() {
			s.Fatalf("the lock lasts %d ms, want what was left of the place", ttl)
		}
	})
}

func TestReleaseHandsOffOnlyALockThatNobodyElseHolds(t *testing.T) {
	const third = "00000000-0000-4000-8000-000000000000:old#9"
	onEachKind(t, func(s *scene) {
		s.enqueue(second, time.Minute, s.kind.heir)
		s.plant(third)
		equal(s.fixture, s.release(stranger, 0), 0)
		s.wantHolders(third)
		if s.kind.name == "lock" { // as beside an importer
			s.plant(stranger)
			equal(s.fixture, s.release(stranger, 0), 1)
			s.wantHolders(third)
		}
		s.redis.Do("DEL", name)
		equal(s.fixture, s.release(stranger, 0), 0)
		s.wantHolders(second)
	})
}

func TestJavaKeepsItsHeadStart(t *testing.T) {
	t.Parallel()
	s := newFixture(t).sceneOn(redistest.Start(t), lockKind)
	java, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{s.redis.Addr}, DisableCache: true})
	s.ok(err)
	defer java.Close()
	s.ok(java.Do(s.ctx, java.B().Subscribe().Channel(keys.LockChannel(name)).Build()).Error())

	s.plant(stranger)
	s.enqueue(second, time.Minute, lockKind.heir)
	equal(s.fixture, s.release(stranger, 0), 2)
	s.wantHolders("")
	s.release(stranger, 0)
	s.wantHolders(second)
}

// unlockBeforeAnHeir reports whether Unlock hands the lock off.
func (s *scene) unlockBeforeAnHeir(hold *leash.Hold) bool {
	s.enqueue(second, time.Minute, s.kind.heir)
	s.ok(hold.Unlock())
	return s.holders() == second
}

func TestALockIsFreeAtLeastEvery100ms(t *testing.T) {
	onEachKind(t, func(s *scene) {
		lock := s.locker()
		s.inTime(s.unlockBeforeAnHeir(s.must(lock.Lock(s.ctx))), "a brief hold was not handed off")

		s.redis.Do("DEL", name, queue)
		hold := s.must(lock.Lock(s.ctx))
		time.Sleep(100 * time.Millisecond)
		equal(s.fixture, s.unlockBeforeAnHeir(hold), false)

		// The time of the holders before it counts too.
		s.redis.Do("DEL", queue)
		equal(s.fixture, s.unlockBeforeAnHeir(s.handTo(s.heir(lock), 100_000)), false)
	})
}

func TestHandOffWithMemoryFull(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c := s.heir(s.locker())
		s.redis.Do("CONFIG", "SET", "maxmemory", "1")
		hold := s.handTo(c, 0)
		s.wantHolders(c.owner)
		redistest.Eventually(s, "the extension", s.extended)
		s.ok(hold.Unlock())
		s.wantHolders("")
	})
}

func TestHandOffInAMigratingSlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0, "--cluster-node-timeout", "20000")
	from, to := cluster.Servers[0], cluster.Servers[1]
	if cluster.MasterOf(name) != from {
		from, to = to, from
	}
	cluster.BeginMigration(name, to)
	for _, k := range kinds {
		untilInTime(t, k.name, func(f *fixture) {
			// A migrating slot takes no new key, so the keys are made in a pause of the migration.
			slot := from.Text("CLUSTER", "KEYSLOT", name)
			from.Do("CLUSTER", "SETSLOT", slot, "STABLE")
			from.Do("DEL", name, queue)
			s := f.sceneOn(from, k)
			c := s.heir(k.get(f.open(cluster.URL()), name))
			from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.Text("CLUSTER", "MYID"))

			equal(f, s.release(stranger, 0), 1)
			s.wantHolders(c.owner)
			hold := f.served(c)
			redistest.Eventually(f, "the extension", s.extended)
			f.ok(hold.Unlock())
			equal(f, from.Int("CLUSTER", "COUNTKEYSINSLOT", slot), 0)
		})
	}
}
