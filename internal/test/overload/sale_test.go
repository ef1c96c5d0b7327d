package overload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
)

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
	lock func(ctx context.Context, k kind, c *leash.Client, sell func(context.Context) error) error
	// gaveUp is whether err is what a caller must get whose time ran out.
	gaveUp func(err error) bool
}

var impatiences = []impatience{{
	"MaxWait",
	func(ctx context.Context, k kind, c *leash.Client, sell func(context.Context) error) error {
		return k.get(c, "stock", leash.MaxWait(timeout)).Do(ctx, sell)
	},
	func(err error) bool {
		return errors.Is(err, leash.ErrNotAcquired) && !errors.Is(err, leash.ErrUnavailable)
	},
}, {
	"deadline",
	func(ctx context.Context, k kind, c *leash.Client, sell func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return k.get(c, "stock").Do(ctx, sell)
	},
	func(err error) bool { return err == context.DeadlineExceeded }, //nolint:errorlint // it must come bare
}}

func forEveryImpatience(t *testing.T, kinds []kind, test func(f *fixture, k kind, way impatience)) {
	for _, way := range impatiences {
		t.Run(way.name, func(t *testing.T) {
			sideBySide(t, kinds, func(f *fixture, k kind) { test(f, k, way) })
		})
	}
}

// till records the sales, and fails the test if two overlap.
type till struct {
	f     *fixture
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
func (t *till) serveRush(k kind, c *leash.Client, way impatience) {
	var untrue atomic.Int64
	rush(t.start, func() {
		if err := way.lock(t.f.ctx, k, c, t.sellTo(0)); err != nil && !way.gaveUp(err) && untrue.Add(1) == 1 {
			t.f.Errorf("a buyer got: %v", err)
		}
	})
	if n := untrue.Load(); n > 0 {
		t.f.Errorf("%d buyers got a wrong error", n)
	}
}

func TestOverloadedLockKeepsItsRate(t *testing.T) {
	forEveryImpatience(t, exclusive, func(f *fixture, k kind, way impatience) {
		c := f.farClient()
		f.warm(k.get(c, "stock"))
		f.setRTT(20 * time.Millisecond)
		till := &till{f: f, start: time.Now()}
		till.serveRush(k, c, way)

		var sold [rushSeconds]int
		for _, sale := range till.sales {
			sold[sale.second]++
		}
		f.Logf("sales in each second: %v", sold)
		// Nobody has given up in the first second, so it shows the full rate. A stall may cost any one second dearly.
		first, later := sold[0], len(till.sales)-sold[0]
		if slices.Contains(sold[:], 0) || 3*later < 2*first*(rushSeconds-1) {
			f.Error("the rate fell by more than a third")
		}
		f.ok(k.get(f.client(), "stock", leash.MaxWait(patience)).Do(f.ctx, nothing)) // no grant was left behind
	})
}

// Fair is left out because it shares by caller, and not by client.
func TestImpatientClientGetsAnEvenShare(t *testing.T) {
	forEveryImpatience(t, inTurns, func(f *fixture, k kind, way impatience) {
		clients := []*leash.Client{f.client(), f.client(), f.client(), f.client()}
		till := &till{f: f, start: time.Now()}
		var patient sync.WaitGroup
		for i := 1; i < len(clients); i++ {
			patient.Go(func() {
				for time.Since(till.start) < rushSeconds*time.Second {
					if err := k.get(clients[i], "stock").Do(f.ctx, till.sellTo(i)); err != nil {
						f.Error(err)
						return
					}
				}
			})
		}
		till.serveRush(k, clients[0], way)
		patient.Wait()

		turns := make([]int, len(clients))
		for i, sale := range till.sales {
			// After two seconds, the oldest buyer is always one who is about to give up.
			if sale.second >= 2 && (i == 0 || sale.client != till.sales[i-1].client) {
				turns[sale.client]++
			}
		}
		f.Logf("the impatient client had %d turns, and the others %v", turns[0], turns[1:])
		if fewest := slices.Min(turns); fewest == 0 || 3*fewest < 2*slices.Max(turns) {
			f.Error("the shares differ by more than a third")
		}
	})
}
