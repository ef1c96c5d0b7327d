package leash_test

import (
	"context"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

func TestDowngrade(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"admits readers only":   downgradeAdmitsReadersOnly,
			"refuses":               func(f *fixture) { downgradeRefuses(f, f.client()) },
			"refuses local nesting": func(f *fixture) { downgradeRefuses(f, f.client(leash.WithLocalReentry())) },
			"finds a loss":          downgradeFindsLoss,
			"is renewed":            downgradedIsRenewed,
			"keeps the deadline":    downgradeKeepsDeadline,
			"keeps MaxHold":         func(f *fixture) { downgradeKeepsLimit(f, leash.MaxHold(shortLease)) },
			"keeps FixedLease":      func(f *fixture) { downgradeKeepsLimit(f, leash.FixedLease(shortLease)) },
			"Holding":               holdingSeesLiveHolds,
		})
	})
}

func (f *fixture) downgrade(write *leash.Hold) *leash.Hold {
	f.Helper()
	read, err := write.Downgrade()
	f.ok(err)
	return read
}

func (f *fixture) noDowngrade(hold *leash.Hold, want error) {
	f.Helper()
	read, err := hold.Downgrade()
	f.is(err, want)
	equal(f, read, nil)
}

func downgradeAdmitsReadersOnly(f *fixture) {
	client := f.client()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	write := f.lock(ctx, f.writer(client))
	reader := begin(f.ctx, f.reader(f.client(leash.WithoutRechecks())))
	f.awaitQueue(1)
	writer := begin(f.ctx, f.writer(f.client(leash.WithoutRechecks())))
	f.awaitQueue(2)

	read := f.downgrade(write)
	f.is(write.Context().Err(), context.Canceled)
	f.is(write.Unlock(), leash.ErrNotHeld)
	f.noDowngrade(write, leash.ErrNotHeld)
	f.ok(f.granted(reader).Unlock())
	f.ok(f.lock(read.Context(), f.reader(client)).Unlock())
	f.refused(read.Context(), f.writer(client), leash.ErrWouldDeadlock)
	cancel()
	receive(f, read.Context().Done())
	notYet(f, writer)
	f.ok(read.Unlock())
	f.ok(f.granted(writer).Unlock())
	f.awaitNothingLeft()
}

func downgradeRefuses(f *fixture, client *leash.Client) {
	for _, other := range []leash.Locker{f.reader(client), client.GetLock(f.name), client.GetMultiLock([]string{f.name})} {
		hold := f.lock(f.ctx, other)
		f.noDowngrade(hold, leash.ErrInvalid)
		f.ok(hold.Unlock())
	}
	write := f.lock(f.ctx, f.writer(client))
	for _, side := range []leash.Locker{f.writer(client), f.reader(client)} {
		inner := f.lock(write.Context(), side)
		f.noDowngrade(inner, leash.ErrInvalid)
		f.noDowngrade(write, leash.ErrInvalid)
		f.ok(inner.Unlock())
	}
	f.refused(f.ctx, f.reader(f.client()), leash.ErrNotAcquired)
	f.ok(f.downgrade(write).Unlock())

	write = f.lock(f.ctx, f.writer(client))
	f.ok(write.Unlock())
	f.noDowngrade(write, leash.ErrNotHeld)
	f.awaitNothingLeft()
}

func downgradeFindsLoss(f *fixture) {
	write := f.lock(f.ctx, f.writer(f.client()))
	f.redis().Do("DEL", f.name)
	next := f.lock(f.ctx, f.writer(f.client()))
	f.noDowngrade(write, leash.ErrLost)
	f.refused(f.ctx, f.reader(f.client()), leash.ErrNotAcquired)
	f.ok(next.Unlock())

	write = f.lock(f.ctx, f.client().GetReadWriteLock(f.name, leash.FixedLease(shortLease)).WriteLock())
	receive(f, write.Lost())
	f.noDowngrade(write, leash.ErrLost)
}

func downgradedIsRenewed(f *fixture) {
	read := f.downgrade(f.lock(f.ctx, f.writer(f.client(leash.WithLease(shortLease)))))
	time.Sleep(shortLease + aWhile)
	f.refused(f.ctx, f.writer(f.client()), leash.ErrNotAcquired)
	f.ok(read.Unlock())
}

func downgradeKeepsDeadline(f *fixture) {
	write := f.lock(f.ctx, f.writer(f.client()))
	time.Sleep(10 * aWhile)
	before := f.redis().Int("PTTL", f.name)
	f.downgrade(write)
	equal(f, f.redis().Int("PTTL", f.name) < before+500, true)
}

func downgradeKeepsLimit(f *fixture, limit leash.LockOption) {
	read := f.downgrade(f.lock(f.ctx, f.client().GetReadWriteLock(f.name, limit).WriteLock()))
	next := f.granted(begin(f.ctx, f.writer(f.client())))
	f.is(context.Cause(read.Context()), leash.ErrLost)
	f.ok(next.Unlock())
}

func holdingSeesLiveHolds(f *fixture) {
	client := f.client()
	outer := f.lock(f.ctx, client.GetLock(f.name))
	inner := f.lock(outer.Context(), client.GetLock(f.name))
	equal(f, leash.Holding(inner.Context(), f.name), true)
	equal(f, leash.Holding(inner.Context(), "other"), false)
	equal(f, leash.Holding(leash.WithoutHolds(inner.Context()), f.name), false)
	f.ok(inner.Unlock())
	equal(f, leash.Holding(inner.Context(), f.name), true) // the outer one

	exported, err := leash.Export(outer.Context(), f.name)
	f.ok(err)
	imported, err := client.Import(f.ctx, exported)
	f.ok(err)
	equal(f, leash.Holding(imported, f.name), false)
	f.ok(outer.Unlock())
	equal(f, leash.Holding(inner.Context(), f.name), false)
}

func TestDowngradeSurvivesLostReply(t *testing.T) {
	behindProxy(t, func(direct, f *fixture, proxy *redistest.Proxy) {
		writer := f.writer(f.client())
		f.ok(f.downgrade(f.lock(f.ctx, writer)).Unlock()) // loads the script
		write := f.lock(f.ctx, writer)
		dropped := proxy.DropReply(scripts.Load("readwrite/downgrade").SHA)
		read := f.downgrade(write)
		receive(f, dropped)
		f.refused(f.ctx, f.writer(direct.client()), leash.ErrNotAcquired)
		f.ok(read.Unlock())
		f.awaitNothingLeft()
	})
}

func TestDowngradeWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	f := newFixture(t, startStandalone(t))
	write := f.lock(f.ctx, f.writer(f.client()))
	f.redis().Do("CONFIG", "SET", "maxmemory", "1")
	read := f.downgrade(write)
	equal(f, f.redis().Text("HGET", f.name, "mode"), "read")
	f.ok(read.Unlock())
}

func TestRefusedDowngradeReleases(t *testing.T) {
	t.Parallel()
	f := newFixture(t, startStandalone(t))
	write := f.lock(f.ctx, f.writer(f.client(leash.WithLease(2*shortLease))))
	f.redis().Do("ACL", "SETUSER", "default", "-zadd")
	read, err := write.Downgrade()
	equal(f, read == nil && err != nil, true)
	f.is(write.Context().Err(), context.Canceled)
	f.awaitNothingLeft()
}
