package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/latch"
	"github.com/leash/leash/mutex"
	"github.com/leash/leash/reentrant"
	"github.com/leash/leash/semaphore"
)

const (
	arrivals = 1000 // in each round
	forever  = 24 * time.Hour
)

// locks are what a round can be about, each as often as it is named.
var locks = []string{
	"lock", "lock", "lock", "lock", "lock", "fair", "fair", "read-write", "read-write", "semaphore", "semaphore", "multi", "latch",
}

// load is what the callers of a round do.
type load struct {
	lock     string
	terms    string
	work     time.Duration // the mean
	pressure float64       // arrivals, over what the lock can serve
	patience time.Duration // the most that a client's callers have
	varied   bool          // some callers only try, some nest, and some stay for long
}

// round is one independent run. Its seed fixes the setting, the load and the arrivals.
type round struct {
	*world
	load
	dice      *rand.Rand // for the arrivals alone, so that goroutines cannot change them
	patiences []time.Duration
	servedBy  time.Duration // sales count towards the rate until then
	sales     int
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newRound(seed uint64, planted bug) *round {
	dice := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // it must repeat
	s := setting{
		processes: 1 + dice.IntN(4), permits: 1, bug: planted,
		lease:     pick(dice, 3*time.Second, 10*time.Second),
		rtt:       pick(dice, 200*time.Microsecond, time.Millisecond, 5*time.Millisecond, 20*time.Millisecond),
		weather:   pick(dice, calm, calm, calm, lossy, pausing, stormy),
		faultRate: pick(dice, 0.005, 0.05),
		handsOff:  dice.IntN(5) > 0, localReentry: dice.IntN(2) == 0,
	}
	l := load{
		lock:     pick(dice, locks...),
		terms:    pick(dice, "plain", "plain", "plain", "fenced", "fixed", "limited", "mixed"),
		work:     pick(dice, 100*time.Microsecond, 5*time.Millisecond, 40*time.Millisecond),
		pressure: pick(dice, 0.5, 1.5, 4, 10),
		varied:   dice.IntN(2) == 0,
	}
	if l.lock == "semaphore" {
		s.permits = 2 + dice.IntN(7)
	}
	r := &round{load: l, dice: dice}
	r.world = newWorld(s, rand.New(rand.NewPCG(seed, 2)), nil) //nolint:gosec // as above
	r.patience = pick(dice, 2*r.cycle(), 10*r.cycle(), 50*r.cycle(), 200*r.cycle(), forever)
	for _, c := range r.clients {
		r.patiences = append(r.patiences, pick(dice, r.patience, r.patience, min(r.patience, 2*r.cycle())))
		if s.weather == stormy || s.weather == pausing && c.id == 0 {
			c.pauseFrom = r.between(0, arrivals*r.gap())
			c.pauseTo = c.pauseFrom + r.between(s.lease/10, 2*s.lease)
		}
	}
	r.setLimits()
	return r
}

func (r *round) String() string {
	return fmt.Sprintf("%s, %s, %d clients, %s, RTT %v, work %v, pressure %v, patience %v, varied %v, hand-off %v, local re-entry %v",
		r.lock, r.terms, r.processes, r.weather, r.rtt, r.work, r.pressure, r.patiences, r.varied, r.handsOff, r.localReentry)
}

// cycle is one sale: its work, the release, the wake-up and the next attempt.
func (r *round) cycle() time.Duration { return r.work + 2*r.rtt }

func (r *round) gap() time.Duration {
	return time.Duration(float64(r.cycle()) / r.pressure / float64(r.permits))
}

// isEven reports whether every grant can serve any caller, for about the same time.
func (r *round) isEven() bool {
	return r.weather == calm && !r.varied && r.terms != "mixed" && r.lock != "multi" && r.lock != "latch"
}

// leastRate is the part of one sale per cycle that an overloaded lock must reach.
func (r *round) leastRate() float64 {
	if !r.isEven() || r.pressure < 4 {
		return 0
	}
	return 0.7
}

func (r *round) setLimits() {
	switch r.weather {
	case calm:
		r.whileFree, r.perPlace = 20*r.rtt, r.lock == "fair"
	case pausing:
		r.whileFree = 3 * time.Second
	}
	if r.isEven() && r.lock != "fair" { // where callers queue by arrival, the impatient never reach the front
		turn := min(max(16*r.rtt, 2*time.Millisecond), 50*time.Millisecond)
		r.unserved = time.Duration(4*(r.processes+1)) * (r.cycle() + r.work + turn)
	}
}

// call is one call for a lock, and then its hold.
type call struct {
	client   *client
	keys     []*key
	kind     kind
	options  engine.Options
	try      bool
	deadline bool // its patience is in its context, not in MaxWait
	nests    bool
	outer    *call

	start, patience, work time.Duration
	done                  <-chan struct{}
}

func (r *round) newCall() *call {
	dice := r.dice
	c := &call{client: pick(dice, r.clients...), keys: []*key{r.keys[names[0]]}, kind: lockKind}
	c.patience, c.work = r.patiences[c.client.id], time.Duration(dice.Int64N(int64(2*r.work)))
	c.deadline = c.patience != forever && dice.IntN(2) == 0
	if c.patience != forever && !c.deadline {
		c.options.MaxWait = c.patience
	}
	switch r.lock {
	case "fair":
		c.options.Fair = !r.varied || dice.IntN(4) > 0
	case "read-write":
		c.kind = pick(dice, readKind, readKind, writeKind)
	case "semaphore":
		c.kind, c.options.Total = permitKind, r.permits
	case "multi":
		c.keys = nil
		for _, i := range dice.Perm(len(names))[:1+dice.IntN(len(names))] {
			c.keys = append(c.keys, r.keys[names[i]])
		}
	case "latch":
		c.kind = latchKind
		return c
	}
	terms := r.terms
	if terms == "mixed" {
		terms = pick(dice, "plain", "fenced", "fixed", "limited")
	}
	switch {
	case terms == "fenced" && c.kind == lockKind:
		c.options.Fencing = backend.ClockTokens
	case terms == "fixed":
		c.options.FixedLease = 2 * time.Second
	case terms == "limited":
		c.options.MaxHold = 4 * time.Second
	}
	if r.varied {
		c.try, c.nests = dice.IntN(10) == 0, dice.IntN(8) == 0 && c.kind != permitKind
		if dice.IntN(100) == 0 {
			c.work = time.Duration(dice.Int64N(int64(2 * r.lease)))
		}
	}
	return c
}

func (r *round) run() {
	// Callers are reused, as growing a new goroutine's stack costs more than a call.
	var callers sync.WaitGroup
	idle := make(chan *call)
	r.servedBy = arrivals * r.gap()
	for i := range arrivals {
		time.Sleep(time.Duration(r.dice.ExpFloat64() * float64(r.gap())))
		if r.lock == "latch" && (r.dice.IntN(20) == 0 || i == arrivals-1) {
			r.locked(func() { k := r.keys[names[0]]; k.setLatch(!k.shut && i < arrivals-1) })
		}
		c := r.newCall()
		if c.client.isPaused() {
			continue
		}
		select {
		case idle <- c:
		default:
			callers.Go(func() {
				for ; c != nil; c = <-idle {
					r.serve(context.Background(), c)
				}
			})
		}
	}
	close(idle)
	stuck := time.AfterFunc(time.Hour, func() {
		r.locked(func() { r.object(noLostWakeUp, "callers are stuck") })
		r.close()
	})
	callers.Wait()
	stuck.Stop()
	r.finish()
}

func (r *round) finish() {
	time.Sleep(2 * time.Minute) // for clean-ups and pauses to end
	quietSince := r.now()
	time.Sleep(2 * r.lease)
	r.locked(func() {
		r.checkEnd(quietSince)
		// A deadline ends work early, which only adds to the sales.
		possible := float64(arrivals) / r.pressure
		if float64(r.sales) < r.leastRate()*possible {
			r.object(fullRate, "%d sales of %.0f", r.sales, possible)
		}
	})
}

// serve is the life of one caller.
func (r *round) serve(ctx context.Context, c *call) {
	c.start = r.now()
	if c.deadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.patience)
		defer cancel()
	}
	k, queues := c.keys[0], len(c.keys) == 1 && !c.try && c.outer == nil
	if queues {
		r.locked(func() { k.noteArrival(c) })
	}
	h, err := c.obtain(ctx)
	var token int64
	if h != nil {
		ctx = h.Context()
		c.done = ctx.Done()
		if c.options.Fencing != backend.Unfenced {
			token, _ = engine.Token(ctx, k.name)
		}
	}

	r.mu.Lock()
	r.totals.calls++
	if queues {
		k.noteReturn(c, err == nil)
	}
	live := h != nil && !isClosed(c.done)
	switch {
	case err != nil:
		r.checkError(ctx, c, err)
	case h == nil:
		r.totals.passed++
		if k.shut && k.idleSince < c.start {
			r.object(exclusion, "a caller passed a latch that was shut all along")
		}
	case live:
		for _, k := range c.keys {
			k.checkEntry(c, token)
			token = 0
		}
		c.work = max(c.work, c.client.extendingUntil-r.now())
		if r.now() < r.servedBy {
			r.sales++
		}
	}
	r.mu.Unlock()
	if h != nil {
		r.hold(h, c, live)
	}
}

func (c *call) obtain(ctx context.Context) (*mutex.Hold, error) {
	var lock mutex.Locker
	switch target := c.client.target(c.keys[0].name, c.options); {
	case c.kind == latchKind:
		return nil, (*latch.Latch)(target).Wait(ctx)
	case c.kind == readKind:
		lock = (*reentrant.ReadWriteLock)(target).ReadLock()
	case c.kind == writeKind:
		lock = (*reentrant.ReadWriteLock)(target).WriteLock()
	case c.kind == permitKind:
		lock = (*semaphore.Semaphore)(target)
	case len(c.keys) == 1:
		lock = (*reentrant.Lock)(target)
	default:
		var members []string
		for _, k := range c.keys {
			members = append(members, k.name)
		}
		lock = c.client.multiLock(members, c.options)
	}
	if c.try {
		return lock.TryLock(ctx)
	}
	return lock.Lock(ctx)
}

// hold works until it is finished or Done closes. It never calls Err, which would force an expiry.
func (r *round) hold(h *mutex.Hold, c *call, live bool) {
	var siblings sync.WaitGroup
	for i := 0; c.nests && i < 2; i++ {
		nested := *c
		nested.outer, nested.nests, nested.deadline, nested.keys, nested.work = c, false, false, c.keys[:1], c.work/3
		if c.kind == writeKind && i == 0 {
			nested.kind = readKind
		}
		siblings.Go(func() { r.serve(h.Context(), &nested) })
	}
	if live {
		rest(c.done, c.work)
		r.locked(func() {
			for _, k := range c.keys {
				k.checkLease(c)
			}
		})
	}
	siblings.Wait()
	c.client.thaw()
	began := r.now()
	err := h.Unlock()
	r.locked(func() {
		for _, k := range c.keys {
			k.present = slices.DeleteFunc(k.present, func(other *call) bool { return other == c })
		}
		r.totals.unlocks++
		r.checkUnlock(c, began, err)
	})
}
