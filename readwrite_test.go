package leash_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestReadWriteLock(t *testing.T) {
	RunOn(t, setups, Tests{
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
}

func readLock(f *Fixture, c *leash.Client) leash.Locker { return c.GetReadWriteLock(f.Key).ReadLock() }

func writeLock(f *Fixture, c *leash.Client) leash.Locker {
	return c.GetReadWriteLock(f.Key).WriteLock()
}

func holdKeys(f *Fixture, owner string) int64 {
	key := func(i int) string { return fmt.Sprintf("{%s}:%s:rwlock_timeout:%d", f.Key, owner, i) }
	return f.Redis().Int("EXISTS", key(1), key(2), key(3))
}

func readersShare(f *Fixture) {
	client := f.Client()
	first := f.Lock(readLock(f, client))
	owner := f.Status(client.GetReadWriteLock(f.Key)).Holders[0].Owner

	siblings := []*leash.Hold{f.Must(readLock(f, client).Lock(first.Context())), f.Must(readLock(f, client).Lock(first.Context()))}
	Equal(f, fmt.Sprint(f.Redis().Hash(f.Key)), fmt.Sprint(map[string]string{"mode": "read", owner: "3"}))
	Equal(f, holdKeys(f, owner), 3)
	f.Refused(first.Context(), writeLock(f, client), leash.ErrWouldDeadlock)
	f.OK(siblings[0].Unlock())
	Equal(f, holdKeys(f, owner), 2)

	for _, hold := range []*leash.Hold{first, siblings[1], f.Lock(readLock(f, client)), f.Lock(readLock(f, f.Client()))} {
		f.Refused(f.Ctx, writeLock(f, client), leash.ErrNotAcquired)
		f.OK(hold.Unlock())
	}
	f.AwaitNothingLeft()
	Equal(f, holdKeys(f, owner), 0)
}

func oneWriteReleaseAdmitsAll(f *Fixture) {
	write := f.Lock(writeLock(f, f.Client(leash.WithLease(time.Hour))))
	var readers []<-chan Outcome
	for range 3 {
		client := f.Client(leash.WithoutRechecks())
		for range 5 {
			readers = append(readers, Begin(f.Ctx, readLock(f, client)))
		}
	}
	f.AwaitQueue(3)
	NotYet(f, readers[0])
	nextWrite := Begin(f.Ctx, writeLock(f, f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(4)
	f.OK(write.Unlock())
	var holds []*leash.Hold
	for _, reader := range readers {
		holds = append(holds, f.Granted(reader))
	}
	NotYet(f, nextWrite)
	for _, hold := range holds {
		f.OK(hold.Unlock())
	}
	f.OK(f.Granted(nextWrite).Unlock())
}

func writerReadsAndWritesAgain(f *Fixture) {
	client := f.Client()
	write := f.Lock(writeLock(f, client))
	read := f.Must(readLock(f, client).Lock(write.Context()))
	again := f.Must(writeLock(f, client).Lock(read.Context()))
	for field, count := range f.Redis().Hash(f.Key) {
		switch {
		case field == "mode":
			Equal(f, count, "write")
		case strings.HasSuffix(field, ":write"):
			Equal(f, count, "2")
		default:
			Equal(f, count, "1")
		}
	}
	f.Refused(write.Context(), readLock(f, client), leash.ErrNotAcquired) // beside the inner writer
	f.OK(again.Unlock())
	f.OK(write.Unlock())

	f.Refused(f.Ctx, readLock(f, f.Client()), leash.ErrNotAcquired) // no downgrade
	f.Refused(context.WithoutCancel(read.Context()), writeLock(f, client), leash.ErrWouldDeadlock)
	f.OK(read.Unlock())
	f.AwaitNothingLeft()
}

func twoReadersInWriteBothWrite(f *Fixture) {
	client := f.Client()
	write := f.Lock(writeLock(f, client))
	results := make(chan error, 2)
	for _, read := range []*leash.Hold{f.Must(readLock(f, client).Lock(write.Context())), f.Must(readLock(f, client).Lock(write.Context()))} {
		go func() {
			results <- writeLock(f, client).Do(read.Context(), Nothing)
			_ = read.Unlock()
		}()
	}
	f.Is(Receive(f, results), leash.ErrWouldDeadlock)
	f.OK(Receive(f, results))
}

func maxWaitersSparesReaders(f *Fixture) {
	lock := f.Client().GetReadWriteLock(f.Key, leash.MaxWaiters(2))
	f.Lock(lock.ReadLock())
	f.Refused(f.Ctx, lock.WriteLock(), leash.ErrNotAcquired)
	var readers []<-chan Outcome
	for range 20 {
		readers = append(readers, Begin(f.Ctx, lock.ReadLock()))
	}
	for _, reader := range readers {
		f.Granted(reader)
	}
}

func waitingWriterHoldsBackReaders(f *Fixture) {
	client := f.Client()
	read := f.Lock(readLock(f, client))
	ctx, quit := context.WithCancel(f.Ctx)
	write := Begin(ctx, writeLock(f, f.Client()))
	f.AwaitQueue(1)
	f.Refused(f.Ctx, readLock(f, client), leash.ErrNotAcquired)
	f.OK(f.Must(readLock(f, client).Lock(read.Context())).Unlock())

	heldBack := Begin(f.Ctx, readLock(f, f.Client(leash.WithoutRechecks())))
	f.AwaitQueue(2)
	quit()
	f.Is(Receive(f, write).Err, context.Canceled)
	f.Granted(heldBack)
}

func neitherSideStarves(f *Fixture) {
	for _, side := range []Kind{ReadKind, ReadKind.Opposite()} {
		clients := []*leash.Client{f.Client(), f.Client()}
		stream := f.Repeat(6, func(ctx context.Context, i int) error {
			return side.Do(ctx, clients[i%2], f.Key, Sleep(5*time.Millisecond))
		})
		other := f.Rival(f.Client(), side, f.Key)
		for range 10 {
			other.Passes()
		}
		stream.Stop()
	}
}

func deadReaderExpires(f *Fixture) {
	living := f.Lock(readLock(f, f.Client(leash.WithLease(time.Hour))))
	doomed := f.SpawnHolder(ReadKind, ShortLease)
	Equal(f, Receive(f, doomed.Lines), "held")
	doomed.Kill()
	write := Begin(f.Ctx, writeLock(f, f.Client()))
	f.AwaitQueue(1)
	f.OK(living.Unlock())
	start := time.Now()
	f.Granted(write)
	Equal(f, time.Since(start) < 10*time.Second, true) // the hash itself had 30 s to live
}

func readHoldTrusts30Seconds(f *Fixture) {
	f.Lock(f.Client().GetReadWriteLock(f.Key, leash.FixedLease(time.Hour)).ReadLock())
	Between(f, "the TTL", f.Redis().Int("PTTL", f.Key), 1, 30_000)
}

func readerIsRenewedAndLost(f *Fixture) {
	read := f.Lock(readLock(f, f.Client(leash.WithLease(ShortLease))))
	operator := f.Client().GetReadWriteLock(f.Key, leash.MaxWait(2*ShortLease))
	f.WaitsInVain(f.Ctx, operator.WriteLock())
	f.OK(read.Context().Err())
	f.Frees(operator)
	Receive(f, read.Lost())
	f.AwaitNothingLeft()
}

func hashWithoutModeIsRefused(f *Fixture) {
	client := f.Client()
	hold := f.Lock(client.GetLock(f.Key))
	f.Refused(f.Ctx, readLock(f, client), leash.ErrInvalid)
	f.Refused(f.Ctx, writeLock(f, client), leash.ErrInvalid)
	f.Refused(hold.Context(), writeLock(f, client), leash.ErrInvalid)
	f.Is(ErrorOf(client.GetReadWriteLock(f.Key).ForceUnlock(f.Ctx)), leash.ErrInvalid)
	f.OK(hold.Unlock())
}
