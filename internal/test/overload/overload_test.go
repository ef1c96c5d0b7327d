package overload

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

// A rush brings more buyers than any lock can serve, each of whom gives up after a while.
const (
	rushSeconds = 4
	arrivalGap  = time.Second / 300
	work        = 5 * time.Millisecond
	timeout     = time.Second
)

// rush calls buy at a steady rate, however long the calls take, and waits for them.
func rush(start time.Time, buy func()) {
	var buyers sync.WaitGroup
	for due := time.Duration(0); due < rushSeconds*time.Second; due += arrivalGap {
		time.Sleep(time.Until(start.Add(due)))
		buyers.Go(buy)
	}
	buyers.Wait()
}

// impatience is a way to give up.
type impatience struct {
	name string
	lock func(ctx context.Context, k Kind, c *leash.Client, sell func(context.Context) error) error
	// gaveUp is whether err is what a caller must get whose time ran out.
	gaveUp func(err error) bool
}

var impatiences = []impatience{{
	"MaxWait",
	func(ctx context.Context, k Kind, c *leash.Client, sell func(context.Context) error) error {
		return k.Get(c, "stock", leash.MaxWait(timeout)).Do(ctx, sell)
	},
	func(err error) bool {
		return errors.Is(err, leash.ErrNotAcquired) && !errors.Is(err, leash.ErrUnavailable)
	},
}, {
	"deadline",
	func(ctx context.Context, k Kind, c *leash.Client, sell func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return k.Get(c, "stock").Do(ctx, sell)
	},
	func(err error) bool { return err == context.DeadlineExceeded }, //nolint:errorlint // it must come bare
}}

func forEveryImpatience(t *testing.T, kinds []Kind, test func(f *Fixture, k Kind, way impatience)) {
	for _, way := range impatiences {
		t.Run(way.name, func(t *testing.T) {
			EachKind(t, kinds, func(f *Fixture, k Kind) {
				f.ReportOutages()
				// Another package's tests may take the cores in the middle of a rush. A collapse of the lock's own comes on every try.
				RetryIfLate(f.T, "try", func(t *testing.T) {
					f.Flush()
					test(f.For(t), k, way)
				})
			})
		})
	}
}

// till records the sales, and fails the test if two overlap.
type till struct {
	f     *Fixture
	start time.Time
	busy  atomic.Bool

	mu    sync.Mutex
	sales []sale
}

type sale struct {
	second, client int
}

func (t *till) sellTo(client int) func(context.Context) error {
	return func(context.Context) error {
		if t.busy.Swap(true) {
			t.f.Error("two buyers held the lock at once")
		}
		defer t.busy.Store(false)
		if second := int(time.Since(t.start) / time.Second); second < rushSeconds {
			t.mu.Lock()
			t.sales = append(t.sales, sale{second, client})
			t.mu.Unlock()
		}
		time.Sleep(work)
		return nil
	}
}

// serveRush sends a rush through c, as client 0, and requires that whoever is turned away hears the true reason.
func (t *till) serveRush(k Kind, c *leash.Client, way impatience) {
	var untrue atomic.Int64
	rush(t.start, func() {
		err := way.lock(t.f.Ctx, k, c, t.sellTo(0))
		if err != nil && !way.gaveUp(err) && untrue.Add(1) == 1 {
			t.f.Errorf("a buyer got: %v", err)
		}
	})
	if n := untrue.Load(); n > 0 {
		t.f.Errorf("%d buyers got a wrong error", n)
	}
}

func TestOverloadedLockKeepsItsRate(t *testing.T) {
	forEveryImpatience(t, Kinds(Exclusive), func(f *Fixture, k Kind, way impatience) {
		network := f.Network()
		c := f.ClientBehind(network)
		f.OK(f.Lock(k.Get(c, "stock")).Unlock())
		network.SetDelay(20 * time.Millisecond)
		till := &till{f: f, start: time.Now()}
		till.serveRush(k, c, way)

		var sold [rushSeconds]int
		for _, sale := range till.sales {
			sold[sale.second]++
		}
		f.Logf("sales in each second: %v", sold)
		// Nobody has given up in the first second, so it shows the full rate. A stall may cost any one second dearly.
		first, later := sold[0], len(till.sales)-sold[0]
		f.OK(k.Get(f.Client(), "stock", leash.MaxWait(Patience)).Do(f.Ctx, Nothing)) // no grant was left behind
		Equal(f, slices.Contains(sold[:], 0), false)
		InTime(f, 3*later >= 2*first*(rushSeconds-1), "the rate fell by more than a third")
	})
}

// Fair is left out because it shares by caller, and not by client.
func TestImpatientClientGetsAnEvenShare(t *testing.T) {
	forEveryImpatience(t, Kinds(Exclusive, func(k Kind) bool { return !k.Fair }), func(f *Fixture, k Kind, way impatience) {
		clients := []*leash.Client{f.Client(), f.Client(), f.Client(), f.Client()}
		for _, c := range clients {
			f.OK(c.Ping(f.Ctx))
		}
		till := &till{f: f, start: time.Now()}
		patient := f.Repeat(3, func(ctx context.Context, i int) error { return k.Do(ctx, clients[i+1], "stock", till.sellTo(i+1)) })
		till.serveRush(k, clients[0], way)
		patient.Stop()

		turns := make([]int, len(clients))
		for i, sale := range till.sales {
			// After two seconds, the oldest buyer is always one who is about to give up.
			if sale.second >= 2 && (i == 0 || sale.client != till.sales[i-1].client) {
				turns[sale.client]++
			}
		}
		f.Logf("the impatient client had %d turns, and the others %v", turns[0], turns[1:])
		Equal(f, slices.Contains(turns, 0), false)
		InTime(f, 3*slices.Min(turns) >= 2*slices.Max(turns), "the shares differ by more than a third")
	})
}

func TestLongFairQueueIsServedAsFastAsAShortOne(t *testing.T) {
	salesAmong := func(t *testing.T, waiters int) (sold int64) {
		t.Run(strconv.Itoa(waiters), func(t *testing.T) {
			f := Standalone.New(t)
			proxy := f.Proxy()
			f.URL = proxy.URL()
			w := f.Workload(0, LoadLease)

			proxy.SetDelay(100 * time.Millisecond)
			var sales atomic.Int64
			fair := FairKind.Get(w.Holder, "stock")
			buyers := f.Crowd(waiters, func(ctx context.Context, _ int) error {
				return fair.Do(ctx, func(context.Context) error {
					sales.Add(1)
					return nil
				})
			})
			f.Eventually("the first sale", func() bool { return sales.Load() > 0 })
			before := sales.Load()
			time.Sleep(LoadLease + time.Second) // longer than a lease or a queue entry lasts without renewal
			sold = sales.Load() - before
			buyers.Cancel()
			Receive(f, buyers.Done)
			proxy.SetDelay(0)
			w.Finish()
		})
		return sold
	}
	RetryIfLate(t, "try", func(t *testing.T) {
		few, many := salesAmong(t, 100), salesAmong(t, 30_000)
		t.Logf("%d sales among 100 waiters, and %d among 30,000", few, many)
		InTime(t, 2*many >= few, "the long queue was served at less than half the rate")
	})
}

// Under overload, every permit that is still to be had is due just before its caller's deadline.
// If those were reserved and then missed, nobody would be served.
func TestWaitReservesOnlyWhatItCanUse(t *testing.T) {
	for _, trip := range []time.Duration{time.Millisecond, 30 * time.Millisecond} {
		InVirtualTime(t, trip.String(), func(v *Virtual) {
			const interval = 100 * time.Millisecond
			v.OK(v.Subject.Ping(v.Ctx))
			Pass(5 * time.Second) // that fast round trip is forgotten
			v.Delay.Store(int64(trip))
			for spare := -trip; spare <= 3*trip+10*time.Millisecond; spare += trip / 2 {
				limiter := v.Subject.GetRateLimiter(spare.String(), 1, interval)
				v.OK(limiter.Wait(v.Ctx))
				err := limiter.Wait(v.Within(v.Ctx, interval+spare))
				switch {
				case spare <= 0:
					v.Is(err, leash.ErrNotAcquired)
				case spare > 2*trip+6*time.Millisecond, !errors.Is(err, leash.ErrNotAcquired):
					v.OK(err)
				}
			}
		})
	}
}
