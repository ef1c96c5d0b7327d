package leash_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
)

func TestSemaphore(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"never more than permits":       neverMoreThanPermits,
			"each Lock takes a permit":      eachLockTakesPermit,
			"a dead holder's permit is due": deadHoldersPermitReturns,
		})
	})
}

func neverMoreThanPermits(f *fixture) {
	var inside atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		semaphore := f.client(leash.WithoutRechecks()).GetSemaphore(f.name, 3)
		for range 25 {
			callers.Go(func() {
				err := semaphore.Do(f.ctx, func(context.Context) error {
					if n := inside.Add(1); n > 3 {
						f.Errorf("%d are inside", n)
					}
					time.Sleep(2 * time.Millisecond)
					inside.Add(-1)
					return nil
				})
				if err != nil {
					f.Error(err)
				}
			})
		}
	}
	callers.Wait()
	f.awaitNothingLeft()
}

func eachLockTakesPermit(f *fixture) {
	client := f.client()
	semaphore := client.GetSemaphore(f.name, 2)
	expect := func(holders int, locked bool) {
		f.Helper()
		status, err := semaphore.Status(f.ctx)
		f.ok(err)
		equal(f, len(status.Holders), holders)
		equal(f, status.Locked, locked)
	}
	first := f.lock(f.ctx, semaphore)
	expect(1, false)
	f.refused(f.ctx, client.GetSemaphore(f.name, 3), leash.ErrInvalid)
	second := f.lock(first.Context(), semaphore)
	expect(2, true)
	f.refused(second.Context(), semaphore, leash.ErrNotAcquired)
	f.ok(second.Unlock())
	f.is(second.Unlock(), leash.ErrNotHeld)
	expect(1, false)
	f.ok(first.Unlock())
	f.lock(f.ctx, client.GetSemaphore(f.name, 3))
}

func deadHoldersPermitReturns(f *fixture) {
	living := f.lock(f.ctx, f.client(leash.WithLease(shortLease)).GetSemaphore(f.name, 2))
	doomed := f.client(leash.WithLease(2 * shortLease))
	f.lock(f.ctx, doomed.GetSemaphore(f.name, 2))
	f.ok(doomed.Close())
	semaphore := f.client(leash.WithoutRechecks()).GetSemaphore(f.name, 2)
	f.granted(begin(f.ctx, semaphore))
	f.refused(f.ctx, semaphore, leash.ErrNotAcquired)
	f.ok(living.Unlock())
}
