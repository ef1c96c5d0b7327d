package watchdog_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leash/leash/watchdog"
)

const lease = 30 * time.Second

type renewal = watchdog.Renewal[int]

// lossOf watches one lease, and returns when and why it was lost, or 0 if it lasted an hour.
func lossOf(t *testing.T, terms watchdog.Terms, renew func(context.Context, renewal)) (after time.Duration, why error) {
	synctest.Test(t, func(*testing.T) {
		start, lost := time.Now(), make(chan error, 1)
		w := watchdog.New(func(ctx context.Context, batch []renewal) { renew(ctx, batch[0]) }, func(_ int, err error) { lost <- err })
		defer w.Close()
		w.Watch(0, start, terms)
		select {
		case why = <-lost:
			after = time.Since(start)
		case <-time.After(time.Hour):
		}
	})
	return after, why
}

func TestOutcomes(t *testing.T) {
	trusted := lease - watchdog.Margin(lease)
	var failures atomic.Int32
	for name, c := range map[string]struct {
		limit time.Duration
		renew func(context.Context, renewal)
		after time.Duration
		why   error
	}{
		"renewed": {0, func(_ context.Context, r renewal) { r.Confirm() }, 0, nil},
		"most renewals fail": {0, func(_ context.Context, r renewal) {
			if failures.Add(1)%10 == 0 {
				r.Confirm()
			} else {
				r.Retry()
			}
		}, 0, nil},
		"all renewals fail":  {0, func(_ context.Context, r renewal) { r.Retry() }, trusted, watchdog.ErrExpired},
		"renewals hang":      {0, func(ctx context.Context, _ renewal) { <-ctx.Done() }, trusted, watchdog.ErrExpired},
		"confirmed too late": {0, func(ctx context.Context, r renewal) { <-ctx.Done(); r.Confirm() }, trusted, watchdog.ErrExpired},
		"taken away":         {0, func(_ context.Context, r renewal) { r.Gone() }, lease / 3, watchdog.ErrGone},
		"limited":            {100 * time.Second, func(_ context.Context, r renewal) { r.Confirm() }, 100 * time.Second, watchdog.ErrLimit},
		"never renewed":      {trusted, func(_ context.Context, r renewal) { r.Gone() }, trusted, watchdog.ErrLimit},
	} {
		t.Run(name, func(t *testing.T) {
			after, why := lossOf(t, watchdog.Terms{Length: lease, Limit: c.limit}, c.renew)
			if after != c.after || !errors.Is(why, c.why) {
				t.Fatalf("lost after %v by %v, want after %v by %v", after, why, c.after, c.why)
			}
		})
	}
}

func TestLateGrantAndStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watchdog.New(
			func(context.Context, []renewal) { t.Error("a stopped lease was renewed") },
			func(int, error) { t.Error("a stopped lease was lost") })
		defer w.Close()
		if w.Watch(0, time.Now().Add(-lease), watchdog.Terms{Length: lease}) != nil {
			t.Error("a lease that had run out was accepted")
		}
		l := w.Watch(0, time.Now(), watchdog.Terms{Length: lease})
		if !l.Stop() || l.Stop() {
			t.Error("Stop must succeed exactly once")
		}
		time.Sleep(time.Hour)
	})
}

// A server with random delays and failures keeps the true expiries. Each holder must be told, once, before its own.
func TestHolderAlwaysHearsFirst(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				random, expiries, told := rand.New(rand.NewPCG(seed, 0)), map[int]time.Time{}, map[int]int{}
				draw := func(limit time.Duration) time.Duration {
					mu.Lock()
					defer mu.Unlock()
					return time.Duration(random.Int64N(int64(limit)))
				}
				serve := func(id int, length time.Duration) {
					mu.Lock()
					defer mu.Unlock()
					if end := time.Now().Add(length); end.After(expiries[id]) {
						expiries[id] = end
					}
				}
				w := watchdog.New(func(_ context.Context, batch []renewal) {
					time.Sleep(draw(lease / 3))
					works := draw(10) < 6
					for _, r := range batch {
						if works {
							serve(r.Value, r.Length)
						}
					}
					time.Sleep(draw(lease / 3))
					for _, r := range batch {
						if works {
							r.Confirm()
						} else {
							r.Retry()
						}
					}
				}, func(id int, _ error) {
					mu.Lock()
					defer mu.Unlock()
					told[id]++
					if told[id] > 1 || !time.Now().Before(expiries[id]) {
						t.Errorf("lease %d: warning %d came %v after its end", id, told[id], time.Since(expiries[id]))
					}
				})
				for id := range 50 {
					terms := watchdog.Terms{Length: lease/2 + draw(lease), Limit: time.Second + draw(10*lease)}
					serve(id, terms.Length)
					w.Watch(id, time.Now(), terms)
					time.Sleep(draw(time.Second))
				}
				time.Sleep(11 * lease)
				w.Close()
				if len(told) != 50 {
					t.Errorf("%d of 50 holders were told", len(told))
				}
			})
		})
	}
}
