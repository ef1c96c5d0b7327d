package leash_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
)

func TestLock(t *testing.T) {
	RunOn(t, setups, Tests{
		"the hash shows the depth":            hashShowsDepth,
		"a nested hold keeps lease and token": nestedKeepsLeaseAndToken,
		"re-entry finds a forced release":     reentryFindsForcedRelease,
		"a foreign release wakes the waiter":  foreignReleaseWakesWaiter,
		"RecheckEvery finds a silent release": recheckFindsSilentRelease,
		"waiting on oneself warns once":       selfWaitWarnsOnce,
		"options that do not fit":             optionsThatDoNotFit,
		"only plain holds share a grant":      onlyPlainHoldsShareAGrant,
	})
}

func hashShowsDepth(f *Fixture) {
	lock := f.Client().GetLock(f.Key)
	var counts, owners []string
	look := func() {
		for owner, count := range f.Redis().Hash(f.Key) {
			owners, counts = append(owners, owner), append(counts, count)
		}
	}
	var nest func(levels int) func(context.Context) error
	nest = func(levels int) func(context.Context) error {
		return func(ctx context.Context) error {
			look()
			if levels > 1 {
				defer look()
				return lock.Do(ctx, nest(levels-1))
			}
			return nil
		}
	}
	f.OK(lock.Do(f.Ctx, nest(3)))
	Equal(f, strings.Join(counts, " "), "1 2 3 2 1")
	Equal(f, strings.Join(owners, ""), strings.Repeat(owners[0], 5))
	Equal(f, f.Redis().Int("EXISTS", f.Key), 0)
}

func nestedKeepsLeaseAndToken(f *Fixture) {
	client := f.Client()
	outer := f.Lock(client.GetLock(f.Key, leash.Fenced()))
	token, fenced := leash.Token(outer.Context(), f.Key)
	Equal(f, fenced && token > 0, true)
	inner := f.Must(client.GetLock(f.Key, leash.FixedLease(10*time.Millisecond)).Lock(outer.Context()))
	NotYet(f, inner.Lost())
	Equal(f, f.Redis().Int("PTTL", f.Key) > 20_000, true)
	nested, _ := leash.Token(inner.Context(), f.Key)
	Equal(f, nested, token)
	f.OK(inner.Unlock())
	f.OK(outer.Unlock())
	_, fenced = leash.Token(outer.Context(), f.Key)
	Equal(f, fenced, false)

	plain := f.Lock(client.GetLock(f.Key))
	f.Refused(plain.Context(), client.GetLock(f.Key, leash.Fenced()), leash.ErrInvalid)
}

func reentryFindsForcedRelease(f *Fixture) {
	lock := f.Client().GetLock(f.Key)
	hold := f.Lock(lock)
	f.Redis().Do("DEL", f.Key)
	f.Refused(hold.Context(), lock, leash.ErrLost)
	Receive(f, hold.Lost())
	Equal(f, f.Redis().Int("EXISTS", f.Key), 0)
}

func foreignReleaseWakesWaiter(f *Fixture) {
	channel := keys.LockChannel(f.Key)
	f.Redis().Do("HSET", f.Key, JavaOwner, "1")
	f.Redis().Do("PEXPIRE", f.Key, "3600000")
	waiting := Begin(f.Ctx, f.Client(leash.WithoutRechecks()).GetLock(f.Key))
	f.AwaitQueue(1)
	f.Redis().Do("DEL", f.Key)
	f.Redis().Do("PUBLISH", channel, "0") // perhaps before the waiter has subscribed
	f.OK(f.Granted(waiting).Unlock())
	f.Eventually("the subscription ends", func() bool {
		return f.Redis().Strings("PUBSUB", "NUMSUB", channel)[1] == "0"
	})
}

func recheckFindsSilentRelease(f *Fixture) {
	f.Redis().Do("SET", f.Key, "token", "PX", "3600000")
	waiting := Begin(f.Ctx, f.Client(leash.WithoutRechecks()).GetMutex(f.Key, leash.RecheckEvery(20*time.Millisecond)))
	NotYet(f, waiting)
	f.Redis().Do("DEL", f.Key)
	f.OK(f.Granted(waiting).Unlock())
}

func selfWaitWarnsOnce(f *Fixture) {
	logger, logs := RecordLog()
	lock := f.Client(logger).GetLock(f.Key, leash.MaxWait(7500*time.Millisecond))
	f.Lock(lock)
	f.Is(ErrorOf(lock.Lock(f.Ctx)), leash.ErrNotAcquired)
	Equal(f, logs.FilterLevelExact(zap.WarnLevel).FilterMessageSnippet("outer context").Len(), 1)
}

func optionsThatDoNotFit(f *Fixture) {
	c := f.Client()
	for _, locker := range []leash.Locker{
		c.GetMutex(f.Key, leash.Fair()), c.GetMultiLock([]string{f.Key}, leash.Fair()), c.GetMultiLock(nil),
		c.GetSemaphore(f.Key, 1, leash.Fenced()), c.GetSemaphore(f.Key, 0),
		c.GetReadWriteLock(f.Key, leash.RedissonTokens()).WriteLock(), c.GetReadWriteLock(f.Key, leash.Fair()).ReadLock(),
	} {
		f.Refused(f.Ctx, locker, leash.ErrInvalid)
	}
}

// A client may pass one grant from caller to caller. Those holders show the same owner.
func onlyPlainHoldsShareAGrant(f *Fixture) {
	client := f.Client()
	grants := func(export bool, opts ...leash.LockOption) int {
		owners := make([]string, 40)
		f.Crowd(len(owners), func(ctx context.Context, i int) error {
			return client.GetLock(f.Key, opts...).Do(ctx, func(ctx context.Context) error {
				status, err := client.GetLock(f.Key).Status(ctx)
				if err == nil && export {
					_, err = leash.Export(ctx, f.Key)
				}
				if err == nil {
					owners[i] = status.Holders[0].Owner
				}
				return err
			})
		}).Returns(nil)
		slices.Sort(owners)
		return len(slices.Compact(owners))
	}
	for _, option := range []leash.LockOption{leash.Fair(), leash.Fenced(), leash.FixedLease(time.Hour), leash.MaxHold(time.Hour)} {
		Equal(f, grants(false, option), 40)
	}
	Equal(f, grants(true), 40)
}

// The hand-written SETNX recipe goes wrong in these ways.
func TestMutex(t *testing.T) {
	RunOn(t, setups, Tests{
		"keeps a lease under a second": func(f *Fixture) {
			f.Lock(f.Client().GetMutex(f.Key, leash.FixedLease(500*time.Millisecond)))
			ttl := f.Redis().Int("PTTL", f.Key)
			Equal(f, ttl != -1 && ttl <= 500, true)
			f.AwaitNothingLeft()
		},
		"never deletes another's token": func(f *Fixture) {
			hold := f.Lock(f.Client().GetMutex(f.Key))
			f.Redis().Do("SET", f.Key, "theirs", "PX", "60000")
			f.Is(hold.Unlock(), leash.ErrLost)
			Equal(f, f.Redis().Text("GET", f.Key), "theirs")
		},
		"shares the key with SET NX PX": func(f *Fixture) {
			mutex := f.Client().GetMutex(f.Key)
			hold := f.Lock(mutex)
			Equal(f, f.Redis().Text("SET", f.Key, "theirs", "NX", "PX", "60000"), "")
			f.OK(hold.Unlock())
			Equal(f, f.Redis().Text("SET", f.Key, "theirs", "NX", "PX", "60000"), "OK")
			f.Refused(f.Ctx, mutex, leash.ErrNotAcquired)
		},
		"refuses to wait on itself": func(f *Fixture) {
			mutex := f.Client().GetMutex(f.Key)
			f.Is(ErrorOf(mutex.Lock(f.Lock(mutex).Context())), leash.ErrWouldDeadlock)
		},
	})
}

// A second command could be lost, or another client's could fall between the two.
func TestMutexTakesAndFreesInOneCommandEach(t *testing.T) {
	OnEach(t, SingleServers, func(f *Fixture) {
		proxy := f.Proxy()
		mutex := f.Open(proxy.URL()).GetMutex(f.Key)
		f.OK(f.Lock(mutex).Unlock()) // loads the scripts
		commands := proxy.Count("$" + strconv.Itoa(len(f.Key)) + "\r\n" + f.Key + "\r\n")
		hold := f.Lock(mutex)
		Equal(f, commands(), 1)
		Equal(f, f.Redis().Int("PTTL", f.Key) > 0, true)
		f.OK(hold.Unlock())
		Equal(f, commands(), 2)
	})
}
