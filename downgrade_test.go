package leash_test

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestDowngrade(t *testing.T) {
	RunOn(t, setups, Tests{
		"admits readers only":   downgradeAdmitsReadersOnly,
		"refuses":               func(f *Fixture) { downgradeRefuses(f, f.Client()) },
		"refuses local nesting": func(f *Fixture) { downgradeRefuses(f, f.Client(leash.WithLocalReentry())) },
		"finds a loss":          downgradeFindsLoss,
		"is renewed":            downgradedIsRenewed,
		"keeps the deadline":    downgradeKeepsDeadline,
		"keeps MaxHold":         func(f *Fixture) { downgradeKeepsLimit(f, leash.MaxHold(ShortLease)) },
		"keeps FixedLease":      func(f *Fixture) { downgradeKeepsLimit(f, leash.FixedLease(ShortLease)) },
		"Holding":               holdingSeesLiveHolds,
	})
}

func noDowngrade(f *Fixture, hold *leash.Hold, want error) {
	f.Helper()
	read, err := hold.Downgrade()
	f.Is(err, want)
	Equal(f, read, nil)
}

func downgradeAdmitsReadersOnly(f *Fixture) {
	client := f.Client()
	ctx, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	write := f.Must(writeLock(f, client).Lock(ctx))
	reader := Begin(f.Ctx, readLock(f, f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(1)
	writer := Begin(f.Ctx, writeLock(f, f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(2)

	read := f.Must(write.Downgrade())
	f.Is(write.Context().Err(), context.Canceled)
	f.Is(write.Unlock(), leash.ErrNotHeld)
	noDowngrade(f, write, leash.ErrNotHeld)
	f.OK(f.Granted(reader).Unlock())
	f.OK(f.Must(readLock(f, client).Lock(read.Context())).Unlock())
	f.Refused(read.Context(), writeLock(f, client), leash.ErrWouldDeadlock)
	cancel()
	Receive(f, read.Context().Done())
	NotYet(f, writer)
	f.HandOver(read, writer)
	f.AwaitNothingLeft()
}

func downgradeRefuses(f *Fixture, client *leash.Client) {
	for _, other := range []leash.Locker{readLock(f, client), client.GetLock(f.Key), client.GetMultiLock([]string{f.Key})} {
		hold := f.Lock(other)
		noDowngrade(f, hold, leash.ErrInvalid)
		f.OK(hold.Unlock())
	}
	write := f.Lock(writeLock(f, client))
	for _, side := range []leash.Locker{writeLock(f, client), readLock(f, client)} {
		inner := f.Must(side.Lock(write.Context()))
		noDowngrade(f, inner, leash.ErrInvalid)
		noDowngrade(f, write, leash.ErrInvalid)
		f.OK(inner.Unlock())
	}
	f.Refused(f.Ctx, readLock(f, f.Client()), leash.ErrNotAcquired)
	f.OK(f.Must(write.Downgrade()).Unlock())

	write = f.Lock(writeLock(f, client))
	f.OK(write.Unlock())
	noDowngrade(f, write, leash.ErrNotHeld)
	f.AwaitNothingLeft()
}

func downgradeFindsLoss(f *Fixture) {
	write := f.Lock(writeLock(f, f.Client()))
	f.Redis().Do("DEL", f.Key)
	next := f.Lock(writeLock(f, f.Client()))
	noDowngrade(f, write, leash.ErrLost)
	f.Refused(f.Ctx, readLock(f, f.Client()), leash.ErrNotAcquired)
	f.OK(next.Unlock())

	write = f.Lock(f.Client().GetReadWriteLock(f.Key, leash.FixedLease(ShortLease)).WriteLock())
	Receive(f, write.Lost())
	noDowngrade(f, write, leash.ErrLost)
}

func downgradedIsRenewed(f *Fixture) {
	read := f.Must(f.Lock(writeLock(f, f.Client(leash.WithLease(ShortLease)))).Downgrade())
	time.Sleep(ShortLease + AWhile)
	f.Refused(f.Ctx, writeLock(f, f.Client()), leash.ErrNotAcquired)
	f.OK(read.Unlock())
}

func downgradeKeepsDeadline(f *Fixture) {
	write := f.Lock(writeLock(f, f.Client()))
	time.Sleep(10 * AWhile)
	before := f.Redis().Int("PTTL", f.Key)
	f.Must(write.Downgrade())
	Equal(f, f.Redis().Int("PTTL", f.Key) < before+500, true)
}

func downgradeKeepsLimit(f *Fixture, limit leash.LockOption) {
	read := f.Must(f.Lock(f.Client().GetReadWriteLock(f.Key, limit).WriteLock()).Downgrade())
	next := f.Granted(Begin(f.Ctx, writeLock(f, f.Client())))
	f.Is(context.Cause(read.Context()), leash.ErrLost)
	f.OK(next.Unlock())
}

func holdingSeesLiveHolds(f *Fixture) {
	client := f.Client()
	outer := f.Lock(client.GetLock(f.Key))
	inner := f.Must(client.GetLock(f.Key).Lock(outer.Context()))
	Equal(f, leash.Holding(inner.Context(), f.Key), true)
	Equal(f, leash.Holding(inner.Context(), "other"), false)
	Equal(f, leash.Holding(leash.WithoutHolds(inner.Context()), f.Key), false)
	f.OK(inner.Unlock())
	Equal(f, leash.Holding(inner.Context(), f.Key), true) // the outer one

	imported := f.Import(client, f.Export(outer.Context(), f.Key))
	Equal(f, leash.Holding(imported, f.Key), false)
	f.OK(outer.Unlock())
	Equal(f, leash.Holding(inner.Context(), f.Key), false)
}

func TestDowngradeSurvivesLostReply(t *testing.T) {
	OnEach(t, SingleServers, func(f *Fixture) {
		proxy := f.Proxy()
		writer := writeLock(f, f.Open(proxy.URL()))
		f.OK(f.Must(f.Lock(writer).Downgrade()).Unlock()) // loads the script
		write := f.Lock(writer)
		dropped := proxy.DropReply(SHA("readwrite/downgrade"))
		read := f.Must(write.Downgrade())
		Receive(f, dropped)
		f.Refused(f.Ctx, writeLock(f, f.Client()), leash.ErrNotAcquired)
		f.OK(read.Unlock())
		f.AwaitNothingLeft()
	})
}

func TestDowngradeWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	write := f.Lock(writeLock(f, f.Client()))
	f.Redis().Do("CONFIG", "SET", "maxmemory", "1")
	read := f.Must(write.Downgrade())
	Equal(f, f.Redis().Text("HGET", f.Key, "mode"), "read")
	f.OK(read.Unlock())
}

func TestRefusedDowngradeReleases(t *testing.T) {
	t.Parallel()
	f := Standalone.New(t)
	write := f.Lock(writeLock(f, f.Client(leash.WithLease(2*ShortLease))))
	f.Redis().Do("ACL", "SETUSER", "default", "-zadd")
	read, err := write.Downgrade()
	Equal(f, read == nil && err != nil, true)
	f.Is(write.Context().Err(), context.Canceled)
	f.AwaitNothingLeft()
}
