package fastpath

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

const (
	name = "stock"
	// Owners of another client, which the tests play by hand.
	stranger = "00000000-0000-4000-8000-000000000000:old#7"
	second   = "00000000-0000-4000-8000-000000000000:old#8"
	// placeMillis is the longest that a lock which was handed off lasts without its extension.
	placeMillis = 2500
)

var queue = keys.Queue(name)

// kind is a kind of lock that can be handed off. Its name is that of its scripts' folder.
type kind struct {
	name string
	heir int
	get  func(*leash.Client, string, ...leash.LockOption) leash.Locker
}

var (
	lockKind  = kind{"lock", 1, func(c *leash.Client, n string, o ...leash.LockOption) leash.Locker { return c.GetLock(n, o...) }}
	mutexKind = kind{"mutex", 2, func(c *leash.Client, n string, o ...leash.LockOption) leash.Locker { return c.GetMutex(n, o...) }}
	kinds     = []kind{lockKind, mutexKind}
)

func (k kind) script(step string) *scripts.Script { return scripts.Load(k.name + "/" + step) }

// scene is one name on one server, with a proxy in front.
type scene struct {
	*fixture
	kind  kind
	redis *redistest.Server
	proxy *redistest.Proxy
}

func onEachKind(t *testing.T, run func(*scene)) {
	t.Parallel()
	for _, k := range kinds {
		untilInTime(t, k.name, func(f *fixture) { run(f.sceneOn(redistest.Start(f), k)) })
	}
}

func (f *fixture) sceneOn(server *redistest.Server, k kind) *scene {
	return &scene{fixture: f, kind: k, redis: server, proxy: redistest.NewProxy(f, server.Addr)}
}

func (s *scene) locker(opts ...leash.Option) leash.Locker {
	return s.kind.get(s.open(s.proxy.URL(), opts...), name)
}

func (s *scene) plant(owner string) {
	if s.kind.name == "mutex" {
		s.redis.Do("SET", name, owner)
	} else {
		s.redis.Do("HSET", name, owner, "1")
	}
	s.redis.Do("PEXPIRE", name, "600000")
}

// holders lists them in order, with commas between.
func (s *scene) holders() string {
	if s.kind.name == "mutex" {
		return s.redis.Text("GET", name)
	}
	return strings.Join(slices.Sorted(slices.Values(s.redis.Strings("HKEYS", name))), ",")
}

func (s *scene) wantHolders(want string) {
	s.Helper()
	equal(s.fixture, s.holders(), want)
}

func (s *scene) awaitHolders(want string) {
	s.Helper()
	redistest.Eventually(s, "the holders to be "+strconv.Quote(want), func() bool { return s.holders() == want })
}

func (s *scene) extended() bool { return s.redis.Int("PTTL", name) > placeMillis }

// enqueue writes a last place that lasts for d, and may be handed that sort of key.
func (s *scene) enqueue(owner string, d time.Duration, heir int) {
	deadline := float64(time.Now().Add(d).UnixMilli()) + float64(8+heir)/1024
	s.redis.Do("ZADD", queue, "-1", owner, strconv.FormatFloat(deadline, 'f', 10, 64), "!"+owner)
}

// place is the first in the queue.
type place struct {
	owner         string
	score         float64
	heir, attempt int
	inShard       bool
}

func firstPlace(server *redistest.Server, queue string) (p place) {
	members := server.Strings("ZRANGE", queue, "0", "0")
	if len(members) == 0 {
		return p
	}
	reply := server.Do("ZSCORE", queue, "!"+members[0])
	p.owner = members[0]
	p.score, _ = reply.AsFloat64()
	flags := int(math.Round((p.score - math.Floor(p.score)) * 1024))
	p.heir, p.inShard, p.attempt = flags%4, flags&4 != 0, flags/8
	return p
}

// release plays an owner's release. busy is in microseconds.
func (s *scene) release(owner string, busy int) int64 { return s.releaseOn("leash:wake:", owner, busy) }

func (s *scene) releaseUnheard(owner string) { s.releaseOn("elsewhere:", owner, 0) }

func (s *scene) releaseOn(channels, owner string, busy int) int64 {
	// The arguments are those of scripts/steps/release.lua, and then the kind's own.
	args := []string{"EVAL", s.kind.script("release").Source, "2", name, queue, owner, channels, "", "30000"}
	if s.kind.name == "lock" {
		args = append(args, keys.LockChannel(name), "")
	}
	return s.redis.Int(append(args, strconv.Itoa(busy))...)
}

// caller is a Lock that runs on another goroutine.
type caller struct {
	place
	cancel func()
	done   chan struct{}
	hold   *leash.Hold
	err    error
}

func (f *fixture) call(lock leash.Locker) *caller {
	ctx, cancel := context.WithCancel(f.ctx)
	c := &caller{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.hold, c.err = lock.Lock(ctx)
	}()
	f.Cleanup(func() { cancel(); <-c.done })
	return c
}

func (f *fixture) served(c *caller) *leash.Hold {
	f.Helper()
	receive(f, c.done)
	return f.must(c.hold, c.err)
}

func (f *fixture) wantWaiting(c *caller) {
	f.Helper()
	select {
	case <-c.done:
		f.Fatalf("Lock has returned, with error %v", c.err)
	case <-time.After(150 * time.Millisecond):
	}
}

// heir returns a caller who waits behind the stranger, in a place that can be handed the lock.
func (s *scene) heir(lock leash.Locker) *caller {
	s.Helper()
	s.plant(stranger)
	c := s.call(lock)
	redistest.Eventually(s, "a place that can be handed the lock", func() bool {
		c.place = firstPlace(s.redis, queue)
		return c.heir == s.kind.heir
	})
	return c
}

// handTo has the stranger release, and returns the hold that the caller gets without asking.
func (s *scene) handTo(c *caller, busy int) *leash.Hold {
	s.Helper()
	asked, resume := s.holdAttempt()
	defer resume()
	s.release(stranger, busy)
	select {
	case <-c.done:
	case <-asked:
		s.inTime(false, "the waiter asked")
	}
	return s.served(c)
}

func (s *scene) holdAttempt() (held <-chan struct{}, resume func()) {
	held, resume = s.proxy.HoldRequest(s.kind.script("acquire").SHA)
	s.Cleanup(resume)
	return held, resume
}

// tell sends the message of a hand-off, and nothing else.
func (s *scene) tell(owner string, attempt int) {
	equal(s.fixture, s.redis.Int("PUBLISH", "leash:wake:"+owner[:36], fmt.Sprintf("=%d 0 %s", attempt, owner)), 1)
}
