package overload

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/scripts"
)

func TestShutdownReleasesAGrantThatIsOnItsWay(t *testing.T) {
	f := standalone(t)
	c := f.farClient()
	f.warm(c.GetLock("a"))
	held, deliver := f.proxies[0].HoldReply(scripts.Load("lock/acquire").SHA)
	var calls sync.WaitGroup
	calls.Go(func() { _, _ = c.GetLock("a").Lock(f.ctx) })
	f.await("the grant", held)
	time.AfterFunc(50*time.Millisecond, deliver)
	f.ok(c.Shutdown(f.ctx))
	calls.Wait()
	f.awaitNoKeys()
}

// A place that is taken for a waiter just after its grant would block the queue until it expired.
func TestFairLeavesNoPlaceForAServedWaiter(t *testing.T) {
	f := standalone(t)
	lock := f.client().GetLock("a", leash.Fair(), leash.MaxWait(2*time.Second))
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for i := 0; i < 2000 && !t.Failed(); i++ {
				if err := lock.Do(f.ctx, nothing); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

func TestOneOfTwoRacingMultiLocksWins(t *testing.T) {
	const races = 100
	f := standalone(t)
	clients, winless := []*leash.Client{f.client(), f.client()}, 0
	for range races {
		var holds [2]*leash.Hold
		var racers sync.WaitGroup
		for i, c := range clients {
			racers.Go(func() { holds[i], _ = c.GetMultiLock(append(names(8), fmt.Sprint("a", i))).TryLock(f.ctx) })
		}
		if racers.Wait(); holds[0] == nil && holds[1] == nil {
			winless++
		}
		for _, hold := range holds {
			if hold != nil {
				f.ok(hold.Unlock())
			}
		}
	}
	if winless > races/20 { // a rival that stalls can still be too late in giving a member back
		t.Errorf("nobody won %d of %d races", winless, races)
	}
}

func TestLostMultiLockDoesNotKeepAReenteredMember(t *testing.T) {
	f := standalone(t)
	c := f.client(leash.WithLease(shortLease))
	outer := f.lock(c.GetLock("a"))
	both, err := c.GetMultiLock([]string{"a", "b"}).Lock(outer.Context())
	f.ok(err)
	f.ok(errorOf(c.GetLock("b").ForceUnlock(f.ctx)))
	f.is(context.Cause(both.Context()), leash.ErrLost)
	f.ok(outer.Context().Err())
	f.ok(outer.Unlock())
	f.awaitNoKeys()
}
