package leash_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
)

func TestReadWriteLock(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"readers share":                       readersShare,
			"one write release admits all":        oneWriteReleaseAdmitsAll,
			"a writer reads and writes again":     writerReadsAndWritesAgain,
			"a waiting writer holds back readers": waitingWriterHoldsBackReaders,
			"two readers in a write both write":   twoReadersInWriteBothWrite,
			"MaxWaiters spares readers who fit":   maxWaitersSparesReaders,
			"neither side starves":                neitherSideStarves,
			"a dead reader expires":               deadReaderExpires,
			"a read hold trusts 30 s at most":     readHoldTrusts30Seconds,
			"a reader is renewed and can be lost": readerIsRenewedAndLost,
			"a hash without mode is refused":      hashWithoutModeIsRefused,
		})
	})
}

func (f *fixture) reader(c *leash.Client) leash.Locker { return c.GetReadWriteLock(f.name).ReadLock() }
func (f *fixture) writer(c *leash.Client) leash.Locker { return c.GetReadWriteLock(f.name).WriteLock() }

func (f *fixture) holdKeys(owner string) int64 {
	key := func(i int) string { return fmt.Sprintf("{%s}:%s:rwlock_timeout:%d", f.name, owner, i) }
	return f.redis().Int("EXISTS", key(1), key(2), key(3))
}

func readersShare(f *fixture) {
	client := f.client()
	first := f.lock(f.ctx, f.reader(client))
	status, err := client.GetReadWriteLock(f.name).Status(f.ctx)
	f.ok(err)
	owner := status.Holders[0].Owner

	siblings := []*leash.Hold{f.lock(first.Context(), f.reader(client)), f.lock(first.Context(), f.reader(client))}
	equal(f, fmt.Sprint(f.redis().Hash(f.name)), fmt.Sprint(map[string]string{"mode": "read", owner: "3"}))
	equal(f, f.holdKeys(owner), 3)
	f.refused(first.Context(), f.writer(client), leash.ErrWouldDeadlock)
	f.ok(siblings[0].Unlock())
	equal(f, f.holdKeys(owner), 2)

	for _, hold := range []*leash.Hold{first, siblings[1], f.lock(f.ctx, f.reader(client)), f.lock(f.ctx, f.reader(f.client()))} {
		f.refused(f.ctx, f.writer(client), leash.ErrNotAcquired)
		f.ok(hold.Unlock())
	}
	f.awaitNothingLeft()
	equal(f, f.holdKeys(owner), 0)
}

func oneWriteReleaseAdmitsAll(f *fixture) {
	write := f.lock(f.ctx, f.writer(f.client(leash.WithLease(time.Hour))))
	var readers []<-chan outcome
	for range 3 {
		client := f.client(leash.WithoutRechecks())
		for range 5 {
			readers = append(readers, begin(f.ctx, f.reader(client)))
		}
	}
	f.awaitQueue(3)
	notYet(f, readers[0])
	nextWrite := begin(f.ctx, f.writer(f.client(leash.WithoutRechecks())))
	f.awaitQueue(4)
	f.ok(write.Unlock())
	var holds []*leash.Hold
	for _, reader := range readers {
		holds = append(holds, f.granted(reader))
	}
	notYet(f, nextWrite)
	for _, hold := range holds {
		f.ok(hold.Unlock())
	}
	f.ok(f.granted(nextWrite).Unlock())
}

func writerReadsAndWritesAgain(f *fixture) {
	client := f.client()
	write := f.lock(f.ctx, f.writer(client))
	read := f.lock(write.Context(), f.reader(client))
	again := f.lock(read.Context(), f.writer(client))
	for field, count := range f.redis().Hash(f.name) {
		switch {
		case field == "mode":
			equal(f, count, "write")
		case strings.HasSuffix(field, ":write"):
			equal(f, count, "2")
		default:
			equal(f, count, "1")
		}
	}
	f.refused(write.Context(), f.reader(client), leash.ErrNotAcquired) // beside the inner writer
	f.ok(again.Unlock())
	f.ok(write.Unlock())

	f.refused(f.ctx, f.reader(f.client()), leash.ErrNotAcquired) // no downgrade
	f.refused(context.WithoutCancel(read.Context()), f.writer(client), leash.ErrWouldDeadlock)
	f.ok(read.Unlock())
	f.awaitNothingLeft()
}

func twoReadersInWriteBothWrite(f *fixture) {
	client := f.client()
	write := f.lock(f.ctx, f.writer(client))
	results := make(chan error, 2)
	for _, read := range []*leash.Hold{f.lock(write.Context(), f.reader(client)), f.lock(write.Context(), f.reader(client))} {
		go func() {
			results <- f.writer(client).Do(read.Context(), func(context.Context) error { return nil })
			_ = read.Unlock()
		}()
	}
	f.is(receive(f, results), leash.ErrWouldDeadlock)
	f.ok(receive(f, results))
}

func maxWaitersSparesReaders(f *fixture) {
	lock := f.client().GetReadWriteLock(f.name, leash.MaxWaiters(2))
	f.lock(f.ctx, lock.ReadLock())
	f.refused(f.ctx, lock.WriteLock(), leash.ErrNotAcquired)
	var readers []<-chan outcome
	for range 20 {
		readers = append(readers, begin(f.ctx, lock.ReadLock()))
	}
	for _, reader := range readers {
		f.granted(reader)
	}
}

func waitingWriterHoldsBackReaders(f *fixture) {
	client := f.client()
	read := f.lock(f.ctx, f.reader(client))
	ctx, quit := context.WithCancel(f.ctx)
	write := begin(ctx, f.writer(f.client()))
	f.awaitQueue(1)
	f.refused(f.ctx, f.reader(client), leash.ErrNotAcquired)
	f.ok(f.lock(read.Context(), f.reader(client)).Unlock())

	heldBack := begin(f.ctx, f.reader(f.client(leash.WithoutRechecks())))
	f.awaitQueue(2)
	quit()
	f.is(receive(f, write).err, context.Canceled)
	f.granted(heldBack)
}

func neitherSideStarves(f *fixture) {
	for _, sides := range [][2]func(*leash.Client) leash.Locker{{f.reader, f.writer}, {f.writer, f.reader}} {
		ctx, stop := context.WithCancel(f.ctx)
		var stream sync.WaitGroup
		for _, client := range []*leash.Client{f.client(), f.client()} {
			for range 3 {
				stream.Go(func() {
					for ctx.Err() == nil {
						_ = sides[0](client).Do(ctx, func(context.Context) error { time.Sleep(5 * time.Millisecond); return nil })
					}
				})
			}
		}
		other := sides[1](f.client())
		for range 10 {
			f.ok(f.granted(begin(f.ctx, other)).Unlock())
		}
		stop()
		stream.Wait()
	}
}

func deadReaderExpires(f *fixture) {
	living := f.lock(f.ctx, f.reader(f.client(leash.WithLease(time.Hour))))
	doomed := f.spawn("hold", "read", "")
	equal(f, receive(f, doomed.said), "held")
	doomed.kill()
	write := begin(f.ctx, f.writer(f.client()))
	f.awaitQueue(1)
	f.ok(living.Unlock())
	start := time.Now()
	f.granted(write)
	equal(f, time.Since(start) < 10*time.Second, true) // the hash itself had 30 s to live
}

func readHoldTrusts30Seconds(f *fixture) {
	f.lock(f.ctx, f.client().GetReadWriteLock(f.name, leash.FixedLease(time.Hour)).ReadLock())
	ttl := f.redis().Int("PTTL", f.name)
	equal(f, ttl > 0 && ttl <= 30_000, true)
}

func readerIsRenewedAndLost(f *fixture) {
	read := f.lock(f.ctx, f.reader(f.client(leash.WithLease(shortLease))))
	operator := f.client().GetReadWriteLock(f.name, leash.MaxWait(2*shortLease))
	_, err := operator.WriteLock().Lock(f.ctx)
	f.is(err, leash.ErrNotAcquired)
	f.ok(read.Context().Err())
	freed, err := operator.ForceUnlock(f.ctx)
	f.ok(err)
	equal(f, freed, true)
	receive(f, read.Lost())
	f.awaitNothingLeft()
}

func hashWithoutModeIsRefused(f *fixture) {
	client := f.client()
	hold := f.lock(f.ctx, client.GetLock(f.name))
	f.refused(f.ctx, f.reader(client), leash.ErrInvalid)
	f.refused(f.ctx, f.writer(client), leash.ErrInvalid)
	f.refused(hold.Context(), f.writer(client), leash.ErrInvalid)
	_, err := client.GetReadWriteLock(f.name).ForceUnlock(f.ctx)
	f.is(err, leash.ErrInvalid)
	f.ok(hold.Unlock())
}
