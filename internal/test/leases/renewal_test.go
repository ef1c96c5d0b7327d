package leases

import (
	"context"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestLostRenewalReply(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		surviveRenewalFault(f, k, (*redistest.Proxy).DropReply)
	})
}

func TestOneRenewalFails(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		surviveRenewalFault(f, k, (*redistest.Proxy).DropRequest)
	})
}

func surviveRenewalFault(f *Fixture, k Kind, trap func(*redistest.Proxy, string) <-chan struct{}) {
	proxy := f.Proxy()
	c, renewals := f.Renewing(proxy.URL(), FaultLease)
	own, rival := f.Caller(c, k, "n"), f.Rival(f.Client(), k, "n")
	dropped := trap(proxy, f.Loaded(k.Scripts+"renew"))
	hold := own.Lock()
	Receive(f, dropped)
	renewals.Await(time.Now(), "n", hold)
	rival.IsKeptOut()
	f.OK(hold.Unlock())
	rival.IsFree()
}

func TestScriptFlush(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	w := f.Workload(0, FaultLease)
	w.IsRenewed()
	s.Do("SCRIPT", "FLUSH")
	w.IsRenewed()
	s.Do("SCRIPT", "FLUSH")
	w.Finish()
}

// awaitIdle waits until the process has next to nothing to run, so it does not suit a parallel test.
func awaitIdle(f *Fixture) {
	f.Helper()
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	f.Eventually("the crowd to fall asleep", func() bool {
		metrics.Read(runnable)
		return runnable[0].Value.Uint64() < 10
	})
}

func TestHoldsOutliveACrowdAtALatch(t *testing.T) {
	f := Standalone.New(t)
	w := f.Workload(0, LoadLease)
	latch := w.Holder.GetCountDownLatch("start")
	f.OK(ErrorOf(latch.TrySetCount(f.Ctx, 1)))

	waiters := f.Crowd(25_000, func(ctx context.Context, _ int) error { return latch.Wait(ctx) })
	awaitIdle(f)
	f.OK(f.Client().GetCountDownLatch("start").CountDown(f.Ctx))
	Receive(f, waiters.Done)
	waiters.Returns(nil)
	w.Finish()
}

func TestHoldsOutliveACancelledCrowd(t *testing.T) {
	for _, k := range Kinds(Lockable, Independent) {
		size := 20_000
		if k.Name == LockKind.Name {
			size = 100_000
		}
		t.Run(k.Name, func(t *testing.T) {
			f := Standalone.New(t)
			f.Rival(f.Client(leash.WithLease(Forever)), k, "busy").Lock()
			w := f.Workload(0, LoadLease)

			busy := k.Get(w.Holder, "busy")
			waiters := f.Crowd(size, func(ctx context.Context, _ int) error { return busy.Do(ctx, Nothing) })
			awaitIdle(f)
			waiters.Cancel()
			Receive(f, waiters.Done)
			waiters.Returns(context.Canceled)
			w.Finish()
		})
	}
}
