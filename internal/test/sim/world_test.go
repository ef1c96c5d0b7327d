package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/reentrant"
)

type weather string

const (
	calm    weather = "calm"
	lossy   weather = "lossy"   // calls and wake-ups are lost, or a little late
	pausing weather = "pausing" // one client stops for a while
	stormy  weather = "stormy"  // they are lost or late by up to two leases, and all clients pause
)

// setting is the server and the network.
type setting struct {
	processes int
	permits   int // 1 but for a semaphore
	lease     time.Duration
	rtt       time.Duration
	steady    bool // no jitter
	weather   weather
	faultRate float64
	bug       bug

	handsOff, localReentry bool
}

// world is a server and its clients.
type world struct {
	setting
	epoch   time.Time
	clients []*client
	keys    map[string]*key

	mu       sync.Mutex
	random   *rand.Rand
	lastCall time.Duration
	limits
	totals     totals
	objections map[promise]string // the first for each promise
}

var names = []string{"a", "b", "c"}

func newWorld(s setting, random *rand.Rand, observer event.Observer) *world {
	w := &world{setting: s, epoch: time.Now(), keys: map[string]*key{}, random: random, objections: map[promise]string{}}
	for _, name := range names {
		w.keys[name] = &key{world: w, name: name, entries: map[string]*entry{}, watch: watch{demands: make([]demand, 2*s.processes)}}
	}
	for id := range s.processes {
		c := &client{world: w, id: id, waiters: map[string]backend.Waiter{}, strays: map[string]time.Duration{}, countingUntil: map[string]time.Duration{}}
		c.engine = engine.New(engine.Config{
			Backend: c, OwnerPrefix: strconv.Itoa(id) + "#", Lease: s.lease, Heartbeat: engine.Heartbeat,
			Outage: 5 * time.Second, LocalReentry: s.localReentry, Log: zap.NewNop(), Observer: observer,
		})
		w.clients = append(w.clients, c)
	}
	return w
}

func (w *world) close() {
	for _, c := range w.clients {
		ctx, cancel := context.WithTimeout(context.Background(), engine.StopGrace)
		c.engine.Stop(ctx)
		cancel()
		c.engine.Wait()
	}
}

func (w *world) now() time.Duration { return time.Since(w.epoch) }

func (w *world) locked(step func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	step()
}

// isFaulty decides the fate of one call or message.
func (w *world) isFaulty() bool {
	return (w.weather == lossy || w.weather == stormy) && w.random.Float64() < w.faultRate
}

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.random.Int64N(int64(high-low)+1))
}

// spread makes each order of magnitude as likely as any other.
func (w *world) spread(low, high time.Duration) time.Duration {
	return time.Duration(float64(low) * math.Pow(float64(high)/float64(low), w.random.Float64()))
}

func (c *client) target(name string, options engine.Options) *engine.Target {
	return engine.NewTarget(c.engine, name, only(options))
}

// lock returns the lock of the first name.
func (c *client) lock(options engine.Options) *reentrant.Lock {
	return (*reentrant.Lock)(c.target(names[0], options))
}

func (c *client) multiLock(members []string, options engine.Options) *reentrant.MultiLock {
	return (*reentrant.MultiLock)(engine.NewMultiTarget(c.engine, members, only(options)))
}

func only(options engine.Options) []func(*engine.Options) {
	return []func(*engine.Options){func(o *engine.Options) { *o = options }}
}
