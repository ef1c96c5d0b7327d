package repeats

import (
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) { Main(m) }

func TestLostAcquireReply(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		survivesLostAcquireReply(f, k, proxy, f.Open(proxy.URL()))
	})
}

func TestDirectCallsAreRepeatedAfterALostReply(t *testing.T) {
	EachLockerAlone(t, survivesLostAcquireReply)
}

func survivesLostAcquireReply(f *Fixture, k Kind, proxy *redistest.Proxy, c *leash.Client) {
	own, rival := f.Caller(c, k, "n"), f.Rival(f.Client(), k, "n")
	dropped := proxy.DropReply(f.Loaded(k.Scripts + "acquire"))
	hold := own.Lock()
	Receive(f, dropped)
	rival.IsKeptOut()
	// A Fair owner's entry that crossed the repeat is removed in the background. Left to expire, it would take 2.5 s.
	granted := time.Now()
	f.Eventually("the queue to go", func() bool { return f.Redis().Int("EXISTS", keys.Queue("n")) == 0 })
	Between(f, "the time until the queue went", time.Since(granted), 0, 2*time.Second)
	f.OK(hold.Unlock())
	rival.IsFree()
}

func TestDirectCallsSurviveScriptFlush(t *testing.T) {
	EachLockerAlone(t, func(f *Fixture, k Kind, _ *redistest.Proxy, c *leash.Client) {
		f.Server.Do("SCRIPT", "FLUSH")
		hold, rival := f.Caller(c, k, "n").Lock(), f.Rival(f.Client(), k, "n")
		rival.IsKeptOut()
		f.OK(hold.Unlock())
		rival.IsFree()
	})
}

func TestLostReentryReply(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		own, rival := f.Caller(f.Open(proxy.URL()), k, "n"), f.Rival(f.Client(), k, "n")
		deepest := func() (depth string) {
			for field, count := range f.Server.Hash("n") {
				if field != "mode" {
					depth = max(depth, count)
				}
			}
			return depth
		}
		outer := own.Lock()

		dropped := proxy.DropReply(f.Loaded(k.Recount))
		inner := own.Under(outer.Context()).Lock()
		Receive(f, dropped)
		Equal(f, deepest(), "2")

		dropped = proxy.DropReply(f.Loaded(k.Recount))
		f.OK(inner.Unlock())
		Receive(f, dropped)
		Equal(f, deepest(), "1")
		rival.IsKeptOut()

		f.OK(outer.Unlock())
		rival.IsFree()
	}, Reentrant)
}

func TestLostReleaseReply(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		proxy := f.Proxy()
		hold := f.Caller(f.Open(proxy.URL()), k, "n").Lock()
		held, _ := proxy.HoldReply(f.Loaded(k.Scripts + "release"))
		unlocked := Go(hold.Unlock)
		Receive(f, held)

		// The next owner is in before the release is repeated.
		next := f.Rival(f.Client(), k, "n").Lock()
		proxy.Cut()
		f.OK(Receive(f, unlocked))
		f.Caller(f.Client(), k, "n").IsKeptOut()
		f.OK(next.Unlock())
	})
}

func TestLostReplyOfACallThatMustNotRepeat(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	proxy := f.Proxy()
	c := f.Open(proxy.URL())
	unknown := func(script string, call func() error) {
		t.Helper()
		sha := f.Loaded(script)
		sent := proxy.Count(sha)
		proxy.DropReply(sha)
		err := call()
		f.Is(err, leash.ErrUnknownOutcome)
		Equal(f, errors.Is(err, leash.ErrUnavailable), false)
		f.OK(c.Ping(f.Ctx))
		Equal(f, sent(), 1)
	}

	latch := c.GetCountDownLatch("latch")
	unknown("latch/set", func() error { return ErrorOf(latch.TrySetCount(f.Ctx, 3)) })
	unknown("latch/count_down", func() error { return latch.CountDown(f.Ctx) })
	Equal(f, s.Int("GET", "latch"), 2)

	other := f.Client()
	for _, k := range Kinds(Lockable, Independent) {
		hold := f.Caller(other, k, k.Name).Lock()
		unknown("admin/force", func() error { return ErrorOf(k.Admin(c, k.Name).ForceUnlock(f.Ctx)) })
		f.Is(hold.Unlock(), leash.ErrLost)
	}

	f.OK(c.Close())
	f.Is(latch.CountDown(f.Ctx), leash.ErrClosed) // never sent, so its outcome is known
}

func TestLostLatchCheckReply(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	proxy := f.Proxy()
	latch := f.Client().GetCountDownLatch("n")
	f.OK(ErrorOf(latch.TrySetCount(f.Ctx, 1)))
	dropped := proxy.DropReply(f.Loaded("latch/closed"))
	waiter := f.Open(proxy.URL())
	opened := Go(func() error { return waiter.GetCountDownLatch("n").Wait(f.Ctx) })
	Receive(f, dropped)
	f.Eventually("the waiter to listen", func() bool { return len(s.Strings("PUBSUB", "CHANNELS")) > 0 })
	Equal(f, len(opened), 0)
	f.OK(latch.CountDown(f.Ctx))
	f.OK(Receive(f, opened))
}
