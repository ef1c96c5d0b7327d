package leases

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

func TestHolderHearsFirst(t *testing.T) {
	t.Parallel()
	for name, query := range map[string]string{"default write timeout": "", "long write timeout": "?write_timeout=1h"} {
		t.Run(name, func(t *testing.T) { OnEach(t, SingleServers, func(f *Fixture) { holderHearsFirst(f, query) }) })
	}
}

// One client holds a lock of every kind when its network goes silent.
func holderHearsFirst(f *Fixture, query string) {
	proxy, kinds := f.Proxy(), Kinds(Lockable)
	cut, other := f.Open(proxy.URL()+query, leash.WithLease(FaultLease)), f.Client(leash.WithLease(Forever))
	var holds []*leash.Hold
	var rivals []<-chan Outcome
	for _, k := range kinds {
		hold, rival := f.Caller(cut, k, k.Name).Lock(), f.Rival(other, k, k.Name)
		ctx := hold.Context()
		holds, rivals = append(holds, hold), append(rivals, Go(func() Outcome {
			next := <-rival.Begin()
			if !errors.Is(context.Cause(ctx), leash.ErrLost) {
				next.Err = errors.Join(next.Err, fmt.Errorf("the holder of the %s had not heard", k.Name))
			}
			return next
		}))
	}
	proxy.BlackHole()
	var successors []*leash.Hold
	for _, rival := range rivals {
		successors = append(successors, f.Granted(rival))
	}

	// The renewals that were held up arrive now, and must bring nothing back.
	proxy.Heal()
	for i, k := range kinds {
		f.IsLost(holds[i])
		f.OK(successors[i].Unlock())
		f.Rival(other, k, k.Name).IsFree()
	}
}

func TestGrantDelayedPastItsLease(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		own := f.Caller(f.Open(proxy.URL()), k, "n", leash.FixedLease(Briefly), leash.MaxWait(0))
		held, deliver := proxy.HoldReply(f.Loaded(k.Scripts + "acquire"))
		late := own.Begin()
		Receive(f, held)

		next := f.Rival(f.Client(), k, "n").Lock() // once the lease has run out
		deliver()
		f.Is(Receive(f, late).Err, leash.ErrNotAcquired)
		f.OK(next.Unlock())
	})
}

func TestKilledHolder(t *testing.T) {
	tests := Tests{}
	tests.AddKinds(Kinds(Exclusive), "costs its waiter one lease", func(f *Fixture) {
		RetryIfLate(f.T, "try", func(t *testing.T) {
			f := f.For(t)
			holder := f.SpawnHolder(f.Kind, ShortLease)
			Equal(f, Receive(f, holder.Lines), "held")
			waiting := f.Caller(f.Client(), f.Kind, f.Key).Wait()
			holder.Kill()
			killed := time.Now()
			f.Granted(waiting)
			if wait := time.Since(killed); !strings.Contains(f.Name(), Miniredis.Name) { // miniredis's clock falls behind on a busy machine
				InTime(f, wait <= ShortLease+time.Second, "the wait took "+wait.String())
			}
		})
	})
	RunOn(t, EveryServer, tests)
}

// loseAMember returns a multi-lock's hold once it has heard that it lost one member, and another of its members.
func loseAMember(f *Fixture, lease time.Duration) (hold *leash.Hold, other string) {
	members, rival := []string{"a", "b", "c"}, f.Client()
	hold = f.Lock(f.Client(leash.WithLease(lease)).GetMultiLock(members))
	f.OK(ErrorOf(rival.GetLock(members[1]).ForceUnlock(f.Ctx)))
	Receive(f, hold.Context().Done())
	f.Is(context.Cause(hold.Context()), leash.ErrLost)
	for _, name := range []string{members[0], members[2]} { // the work may still be running
		f.WaitsInVain(f.Ctx, rival.GetLock(name, leash.MaxWait(lease/10)))
	}
	return hold, members[0]
}

func TestLostMultiLockKeepsItsOtherMembersUntilUnlock(t *testing.T) {
	const lease = 3 * LoadLease
	OnEach(t, []Setup{Standalone, Cluster}, func(f *Fixture) {
		hold, other := loseAMember(f, lease)
		f.Is(hold.Unlock(), leash.ErrLost)
		f.OK(f.Lock(f.Client().GetLock(other, leash.MaxWait(lease/5))).Unlock()) // sooner than it could expire
		f.AwaitNoKeys()
	})
}

func TestLostMultiLockLetsItsOtherMembersExpire(t *testing.T) {
	OnEach(t, []Setup{Standalone, Cluster}, func(f *Fixture) {
		hold, other := loseAMember(f, LoadLease)
		next := f.Lock(f.Client().GetLock(other, leash.MaxWait(Patience)))
		f.Is(hold.Unlock(), leash.ErrLost)
		f.OK(next.Unlock()) // the late Unlock left it alone
		f.AwaitNoKeys()
	})
}
