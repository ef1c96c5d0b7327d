package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

const javaOwner = "0b1c7a52-9d1e-4f0a-8c55-3e2f6a7b8c9d:57"

type lockJSON struct {
	Name      string
	NameBytes []byte `json:"name_base64"`
	Kind      string
	Locked    bool
	TTL       int64 `json:"ttl_ms"`
	Holders   []struct {
		Label string
		Depth int
	}
	Waiters []struct{ Label string }
}

func names(p *process) (names []string) {
	for _, lock := range decode[[]lockJSON](p) {
		names = append(names, lock.Name)
	}
	return names
}

// addApplicationKeys writes keys that resemble locks.
func (s site) addApplicationKeys() {
	s.Do("SET", "session", "hunter2", "EX", "600")
	s.Do("SET", "uuid", javaOwner+"hunter2", "EX", "600")
	s.Do("SET", "counter", "7")
	s.Do("HSET", "rate", "user:hunter2", "3")
	s.Do("EXPIRE", "rate", "600")
	s.Do("HSET", "mixed", javaOwner, "1", "visits:hunter2", "4")
	s.Do("ZADD", "scores", "1", "hunter2")
	s.Do("RPUSH", "list", "hunter2")
}

func TestLsShowsLocksOfEveryKindAndNothingElse(t *testing.T) {
	s := anySite(t)
	s.addApplicationKeys()
	s.Do("HSET", "java", javaOwner, "3")
	ctx, client := t.Context(), s.client(leash.WithLabel("web-1"))
	s.hold(s.hold(ctx, client.GetLock("lock")).Context(), client.GetLock("lock"))
	s.hold(ctx, client.GetMutex("mutex"))
	s.hold(ctx, client.GetReadWriteLock("reads").ReadLock())
	s.hold(ctx, client.GetReadWriteLock("writes").WriteLock())
	s.hold(ctx, client.GetSemaphore("pool", 3))
	s.hold(ctx, client.GetSemaphore("pool", 3))
	s.run(0, "id", "ids", "--step", "2")
	if _, err := client.GetRateLimiter("quotas", 1, time.Hour).Allow(ctx); err != nil {
		t.Fatal(err)
	}

	s.run(0, "ls").hid("hunter2").printed(
		`^NAME +KIND +HOLDER +DEPTH +AGE +TIME LEFT +WAITING$`,
		`^java +lock +`+javaOwner+` +3 +- +no expiry +0$`,
		`^lock +lock +web-1 +2 +\d+s +[0-9.]+s +0$`,
		`^mutex +mutex +web-1 +1 `,
		`^pool +semaphore 2/3 +web-1 +1 .*\n +web-1 +1 +\d+s$`,
		`^reads +read-write lock +web-1 \(read\)`,
		`^writes +read-write lock +web-1 \(write\)`)
	if got := names(s.run(0, "ls", "--json")); !slices.Equal(got, []string{"java", "lock", "mutex", "pool", "reads", "writes"}) {
		t.Errorf("ls found %q", got)
	}
	if got := names(s.run(0, "ls", "--json", "*s")); !slices.Equal(got, []string{"reads", "writes"}) {
		t.Errorf("the pattern found %q", got)
	}
	s.run(0, "ls", "--json", "nothing").printed(`^\[\]$`)
}

func TestASemaphoreShowsPermitsAndNotHolders(t *testing.T) {
	s := anySite(t)
	s.hold(t.Context(), s.client().GetSemaphore("pool", 4, leash.Permits(3)))
	s.run(0, "ls").printed(`^pool +semaphore 3/4 `)
}

func TestLsNeverReadsApplicationKeysWhole(t *testing.T) {
	s := realSite(t)
	s.addApplicationKeys()
	s.Do("DEL", "uuid", "mixed")
	s.Do("DEBUG", "POPULATE", "3000")
	s.run(0, "ls")
	if n := s.Calls("get", "hgetall"); n > 0 {
		t.Errorf("ls read %d whole keys", n)
	}
}

func TestLsUnderAPrefixAndAnACL(t *testing.T) {
	s := realSite(t)
	s.hold(t.Context(), s.client(leash.WithKeyPrefix("a[1]:")).GetLock("mine"))
	s.hold(t.Context(), s.client(leash.WithKeyPrefix("a1:")).GetLock("theirs"))
	s.run(0, "ls", "--prefix", "a[1]:").printed("^mine ").hid("theirs")
	s.as("app", "+@all", "~a1:*").run(0, "ls").printed("^a1:theirs ", "skipped 1 keys").hid("mine")
	s.as("blind", "+@all", "-scan", "~*").run(1, "ls").printed("NOPERM")
}

func TestClusterIsSeenOnEveryMaster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 1)
	s := site{t: t, url: cluster.URL()}
	client := s.client()
	var want []string
	for i := range 30 {
		want = append(want, fmt.Sprintf("}lock{%02d", i))
		s.hold(t.Context(), client.GetLock(want[i]))
	}
	if got := names(s.run(0, "ls", "--json")); !slices.Equal(got, want) {
		t.Errorf("ls found %q", got)
	}
	s.run(0, "unlock", want[0], "--yes").printed("Freed")
	doctor := s.run(0, "doctor").printed(`^scripts +ok`, `^channels +ok`)
	for _, master := range cluster.Masters() {
		doctor.printed(`^replicas +` + master.Addr + ` +warn +1 connected`).hid(cluster.ReplicaOf(master).Addr)
	}

	dead := cluster.MasterOf(want[1])
	cluster.ReplicaOf(dead).Kill()
	s.run(0, "ls").printed(want[1])
	dead.Kill()
	s.run(69, "ls").printed("cannot list the locks on "+dead.Addr, "^}lock").hid(want[1])
}

func TestSentinelLeadsToTheMaster(t *testing.T) {
	t.Parallel()
	group := redistest.StartSentinel(t, "hunter2", "hunter3")
	s := site{t: t, url: group.URL()}
	s.hold(t.Context(), s.client().GetLock("job"))
	s.run(0, "ls").printed("^job ")
	s.run(0, "doctor").printed(`^replicas +`+group.Master().Addr+` +warn +1 connected`, `^channels +ok`).hid("hunter")
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	s := anySite(t)
	const name = "a\x1b[2J\u009b\x7f\u202e\n\t\xff"
	s.hold(t.Context(), s.client(leash.WithLabel(name)).GetLock(name))
	harmful := []string{"\x1b", "\u009b", "\x7f", "\u202e", "\t", "\xff"}
	s.run(0, "ls").hid(harmful...).printed(`^"a\\x1b\[2J.*\\xff" +lock +"a\\x1b`)
	s.run(75, "run", name, "--wait", "0", "--", self(t)).hid(harmful...)
	if got := decode[lockJSON](s.run(0, "status", name, "--json").hid(harmful...)); string(got.NameBytes) != name {
		t.Errorf("name_base64 is %q", got.NameBytes)
	}
	s.run(0, "unlock", name, "--yes").hid(harmful...)
}

func TestStatus(t *testing.T) {
	s := anySite(t)
	s.run(0, "status", "job", "--prefix", "app:").printed(`^Key: app:job$`)
	s.run(0, "status", "job").printed(`^job +free +- +- +- +- +0$`)
	s.hold(t.Context(), s.client(leash.WithLabel("web-1")).GetLock("job"))
	for i, label := range []string{"web-3", "web-2"} {
		lock, done := s.client(leash.WithLabel(label)).GetLock("job"), make(chan struct{})
		go func() { _, _ = lock.Lock(t.Context()); close(done) }()
		t.Cleanup(func() { <-done })
		redistest.Eventually(t, "a waiter", func() bool { return s.Int("ZCARD", keys.Queue("job")) == int64(2*i+2) })
	}
	// A waiter whose deadline has passed, and which no other has swept away yet.
	s.Do("ZADD", keys.Queue("idle"), "-1", "dead", "1", "!dead")
	s.run(0, "status", "idle").printed(` 0$`).hid("dead")

	s.run(0, "status", "job").printed(`^job +lock +web-1 +1 +\d+s +\S+ +2$`, `^1 +web-3\n2 +web-2$`)
	got := decode[lockJSON](s.run(0, "status", "job", "--json"))
	if got.Kind != "lock" || !got.Locked || got.TTL <= 0 || fmt.Sprint(got.Holders, got.Waiters) != "[{web-1 1}] [{web-3} {web-2}]" {
		t.Errorf("--json gave %+v", got)
	}
}

func TestApplicationKeysAreNeitherShownNorDeleted(t *testing.T) {
	s := anySite(t)
	s.addApplicationKeys()
	before := s.Keys()
	s.run(0, "status", "session").printed(`mutex\? .*value hidden`).hid("hunter2")
	s.run(0, "status", "session", "--json").printed(`"foreign": true`).hid("hunter2")
	s.run(1, "unlock", "session", "--yes").printed("--foreign").hid("hunter2")
	for _, name := range []string{"counter", "rate", "mixed", "scores"} {
		s.run(1, "unlock", name, "--yes", "--foreign").printed("other than a lock").hid("hunter2")
	}
	if after := s.Keys(); !slices.Equal(after, before) {
		t.Errorf("the keys went from %q to %q", before, after)
	}
	s.run(0, "unlock", "session", "--yes", "--foreign").printed("Freed").hid("hunter2")
}

func TestUnlockAsksAndFreesOnlyTheHolderShown(t *testing.T) {
	s := anySite(t)
	s.run(0, "unlock", "job").printed("is not held")
	lock := s.client(leash.WithLabel("web-1")).GetLock("job", leash.Fair())
	first := s.hold(t.Context(), lock)
	s.run(1, "unlock", "job").printed("web-1", "pass --yes")
	s.start("unlock", "job").say("").exits(1).printed("nothing was freed")

	stale := s.start("unlock", "job").await("[y/N]")
	if err := first.Unlock(); err != nil {
		t.Fatal(err)
	}
	s.hold(t.Context(), lock)
	stale.say("y").exits(1).printed("new holder")
	if s.Int("EXISTS", "job") != 1 {
		t.Fatal("the new holder was evicted")
	}
	s.start("unlock", "job").say("Yes").exits(0).printed(`^Freed "job"`)
	if s.Int("EXISTS", "job") != 0 {
		t.Error("the lock is still there")
	}
}

func TestStatusFindsWaitersBehindAProxy(t *testing.T) {
	t.Parallel()
	envoy := redistest.StartEnvoy(t, 2)
	for i := range 100 {
		name := fmt.Sprint("job", i)
		if shard := envoy.ShardOf(name); shard != envoy.ShardOf(keys.Queue(name)) {
			shard.Do("ZADD", keys.Queue(name), "-1", "other", "9000000000000", "!other")
			site{t: t, url: envoy.URL()}.run(0, "status", name).printed(`^1 +other$`)
			return
		}
	}
	t.Fatal("every queue is routed as its lock is")
}

func TestAgeCountsFromWhenTheHolderAsked(t *testing.T) {
	s := anySite(t)
	lock := s.client().GetLock("job")
	s.hold(t.Context(), lock)
	status, err := lock.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	h := status.Holders[0]
	earlier := h.Asked.Add(-3 * time.Hour)
	s.Do("HSET", "old", strings.Replace(h.Owner, fmt.Sprint(h.Asked.UnixMicro()), fmt.Sprint(earlier.UnixMicro()), 1), "1")
	s.run(0, "status", "old").printed(`^old +lock +\S+ +1 +3h0m\d+s `)
	s.run(0, "status", "old", "--json").printed(`"asked": "` + earlier.UTC().Format(time.RFC3339Nano))
}
