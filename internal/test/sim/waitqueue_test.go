package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/mutex"
)

const (
	rtt   = 100 * time.Microsecond
	lease = 3 * time.Second
)

var (
	plain  = engine.Options{}
	fenced = engine.Options{Fencing: backend.ClockTokens}
)

func steadyWorld(processes int, rtt time.Duration, observer event.Observer) *world {
	s := setting{processes: processes, permits: 1, lease: lease, rtt: rtt, steady: true, weather: calm}
	return newWorld(s, rand.New(rand.NewPCG(1, 1)), observer) //nolint:gosec // unused while it is calm
}

// inWorld runs a test in virtual time, with two clients.
func inWorld(t *testing.T, observer event.Observer, test func(t *testing.T, c, other *client)) {
	synctest.Test(t, func(t *testing.T) {
		w := steadyWorld(2, rtt, observer)
		defer w.close()
		test(t, w.clients[0], w.clients[1])
	})
}

func (c *client) mustLock(ctx context.Context, tb testing.TB, options engine.Options) *mutex.Hold {
	tb.Helper()
	h, err := c.lock(options).Lock(ctx)
	Equal(tb, err, nil)
	return h
}

func (c *client) trips() (n int) {
	c.locked(func() { n = c.totals.trips })
	return n
}

// crowd is callers who each take the lock once.
type crowd struct {
	sync.WaitGroup
	order []string // guarded by the world's mutex
}

// add returns when the caller sleeps.
func (cr *crowd) add(t *testing.T, c *client, name string, options engine.Options, work time.Duration) {
	cr.Go(func() {
		err := c.lock(options).Do(t.Context(), func(context.Context) error {
			c.locked(func() { cr.order = append(cr.order, name) })
			time.Sleep(work)
			return nil
		})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	})
	synctest.Wait()
}

func TestGrantPassesLocallyWithoutARoundTrip(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, c, _ *client) {
		first := c.mustLock(t.Context(), t, plain)
		var cr crowd
		for range 10 {
			cr.add(t, c, "local", plain, rtt)
		}
		_ = first.Unlock()
		cr.Wait()
		Equal(t, c.trips(), 2) // one acquire and one release for 11 holds
	})
}

func TestLocalPassingEndsForAnotherClient(t *testing.T) {
	inWorld(t, nil, func(t *testing.T, c, other *client) {
		first := c.mustLock(t.Context(), t, plain)
		var cr crowd
		for range 100 {
			cr.add(t, c, "local", plain, 3*rtt)
		}
		cr.add(t, other, "remote", plain, 0)
		_ = first.Unlock()
		cr.Wait()
		Between(t, "the number of local callers before the other client's", slices.Index(cr.order, "remote"), 0, 10)
	})
}

func TestLocalPassingFollowsTheNetwork(t *testing.T) {
	const ms = time.Millisecond
	for rtt, turn := range map[time.Duration]time.Duration{ms / 50: 2 * ms, ms: 16 * ms, 2 * ms: 32 * ms, 20 * ms: 50 * ms} {
		synctest.Test(t, func(t *testing.T) {
			w := steadyWorld(1, rtt, nil)
			defer w.close()
			c := w.clients[0]
			first := c.mustLock(t.Context(), t, plain)
			var cr crowd
			for range 200 {
				cr.add(t, c, "local", plain, turn/100)
			}
			_ = first.Unlock()
			time.Sleep(turn * 98 / 100)
			early := c.trips()
			time.Sleep(turn*4/100 + rtt)
			if late := c.trips(); early != 1 || late == 1 {
				t.Errorf("at %v, there were %d round trips just before %v, and %d just after", rtt, early, turn, late)
			}
			cr.Wait()
		})
	}
}

func TestLocalPassingNeverSkipsTheOldestCaller(t *testing.T) {
	for name, options := range map[string]engine.Options{
		"fenced": fenced, "fixed lease": {FixedLease: time.Second}, "max hold": {MaxHold: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(t *testing.T, c, _ *client) {
				first := c.mustLock(t.Context(), t, plain)
				var cr crowd
				cr.add(t, c, "oldest", options, 0)
				cr.add(t, c, "newer", plain, 0)
				_ = first.Unlock()
				cr.Wait()
				EqualSlices(t, cr.order, "oldest", "newer")
			})
		})
	}
}

func TestGrantWhoseCallerLeft(t *testing.T) {
	for name, test := range map[string]struct {
		waiting []string
		first   string
	}{
		"goes to the next":                  {[]string{"fenced"}, "fenced"},
		"goes to the next with equal terms": {[]string{"plain", "fenced"}, "fenced"},
		"is released if the terms differ":   {[]string{"plain"}, "plain"},
		"is released if nobody waits":       {nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(t *testing.T, c, other *client) {
				rival := other.mustLock(t.Context(), t, plain)
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				var cr crowd
				cr.Go(func() {
					if _, err := c.lock(fenced).Lock(ctx); !errors.Is(err, context.Canceled) {
						t.Errorf("the caller who left got %v", err)
					}
				})
				time.Sleep(2 * rtt)
				for _, name := range test.waiting {
					cr.add(t, c, name, map[string]engine.Options{"plain": plain, "fenced": fenced}[name], 0)
				}
				_ = rival.Unlock()
				time.Sleep(rtt * 3 / 4) // the grant is on its way back
				leave()
				time.Sleep(10 * rtt)
				c.locked(func() {
					k := c.keys["a"]
					if len(cr.order) != len(test.waiting) || len(cr.order) > 0 && cr.order[0] != test.first {
						t.Errorf("served %v, want all of %v and %q first", cr.order, test.waiting, test.first)
					}
					if k.token != 1 || len(k.holders)+len(k.queue) > 0 {
						t.Errorf("%d fenced grants, %d holders and %d places; want 1, 0 and 0", k.token, len(k.holders), len(k.queue))
					}
				})
				cr.Wait()
			})
		})
	}
}

func TestStuckObserverDoesNotHoldShutdown(t *testing.T) {
	for _, op := range []string{event.Acquire, event.Renew, event.Lost} {
		t.Run(op, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stuck, free := make(chan struct{}, 100), make(chan struct{})
				defer close(free)
				c := steadyWorld(1, rtt, func(_ context.Context, e event.Event) {
					if e.Op == op {
						stuck <- struct{}{}
						<-free
					}
				}).clients[0]
				go func() {
					h, err := c.lock(engine.Options{MaxHold: lease}).Lock(t.Context())
					if err != nil {
						t.Error(err)
						return
					}
					<-h.Lost()
					err = h.Unlock()
					if !errors.Is(err, errs.ErrLost) && !errors.Is(err, errs.ErrClosed) {
						t.Errorf("Unlock: %v", err)
					}
				}()
				<-stuck
				// If the observer sticks on acquire, this is before MaxHold ends the hold.
				ctx, cancel := context.WithTimeout(t.Context(), lease-time.Second/2)
				defer cancel()
				if err := c.engine.Drain(ctx); err != nil {
					t.Errorf("Drain: %v", err)
				}
				start := time.Now()
				c.close()
				Between(t, "the time of Stop and Wait", time.Since(start), 0, time.Second/2)
			})
		})
	}
}

func TestAFailedMultiLockWaitsForAllItsCleanUpsTogether(t *testing.T) {
	const slow = 400 * time.Millisecond
	const wait = slow + slow/10 // for the first member, and not the rest
	for name, test := range map[string]struct {
		maxWait, cancelAfter time.Duration
		want                 error
	}{
		"MaxWait":   {maxWait: wait, cancelAfter: time.Hour, want: errs.ErrNotAcquired},
		"cancelled": {cancelAfter: wait, want: context.Canceled},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := steadyWorld(1, slow, nil)
			defer w.close()
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(test.cancelAfter, cancel).Stop()
			start := time.Now()
			_, err := w.clients[0].multiLock(names, engine.Options{MaxWait: test.maxWait}).Lock(ctx)
			if late := time.Since(start) - wait; !errors.Is(err, test.want) || late > 100*time.Millisecond {
				t.Errorf("%s: got %v, %v late", name, err, late)
			}
		})
	}
}
