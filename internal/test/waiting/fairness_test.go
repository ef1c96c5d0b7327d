package waiting

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	. "github.com/leash/leash/internal/test/harness"
)

func TestFair(t *testing.T) {
	RunOn(t, EveryServer, Tests{
		"a live waiter keeps its position": liveWaiterKeepsPosition,
		"dead waiters cost a single wait": func(f *Fixture) {
			RetryIfLate(f.T, "try", func(t *testing.T) { deadWaitersCostOneWait(f.For(t)) })
		},
	})
}

// queueUp adds fair callers behind so many, one at a time. Each sends its number from inside the lock.
func queueUp(f *Fixture, behind int, entered chan<- int, contexts ...context.Context) {
	clients := []*leash.Client{f.Client(), f.Client()}
	for i, ctx := range contexts {
		go func() {
			_ = clients[i%2].GetLock(f.Key, leash.Fair()).Do(ctx, func(context.Context) error { entered <- i; return nil })
		}()
		f.AwaitQueue(behind + i + 1)
	}
}

func liveWaiterKeepsPosition(f *Fixture) {
	hold := f.Lock(f.Client().GetLock(f.Key))
	entered := make(chan int, 8)
	queueUp(f, 0, entered, slices.Repeat([]context.Context{f.Ctx}, 8)...)
	time.Sleep(4 * time.Second) // longer than a queue entry lasts without a heartbeat
	f.OK(hold.Unlock())
	for i := range 8 {
		Equal(f, Receive(f, entered), i)
	}
}

func deadWaitersCostOneWait(f *Fixture) {
	hold := f.Lock(f.Client().GetLock(f.Key))
	var doomed []*Process
	for range 10 {
		doomed = append(doomed, f.SpawnHolder(FairKind, ShortLease))
	}
	f.AwaitQueue(10)
	quitting, quit := context.WithCancel(f.Ctx)
	entered := make(chan int, 10)
	queueUp(f, 10, entered, slices.Repeat([]context.Context{quitting, f.Ctx}, 5)...)

	for _, p := range doomed {
		f.OK(p.Process.Kill())
	}
	killed := time.Now()
	quit()
	f.OK(hold.Unlock())
	Equal(f, Receive(f, entered), 1)
	delay := time.Since(killed)
	for i := 3; i < 10; i += 2 {
		Equal(f, Receive(f, entered), i)
	}
	InTime(f, delay <= 3*time.Second, "the dead delayed the rest by over 3 s")
}

// unlockBeforeAWaiter reports whether Unlock hands the lock off.
func (s *handOff) unlockBeforeAWaiter(hold *leash.Hold) bool {
	s.enqueue(second, time.Minute, s.Kind.HandOff)
	s.OK(hold.Unlock())
	return s.holders() == second
}

func TestALockIsFreeAtLeastEvery100ms(t *testing.T) {
	eachHandOff(t, func(s *handOff) {
		lock := s.locker()
		InTime(s, s.unlockBeforeAWaiter(s.Lock(lock)), "a brief hold was not handed off")

		s.Server.Do("DEL", name, queue)
		hold := s.Lock(lock)
		time.Sleep(100 * time.Millisecond)
		Equal(s, s.unlockBeforeAWaiter(hold), false)

		// The time of the holders before it counts too.
		s.Server.Do("DEL", queue)
		Equal(s, s.unlockBeforeAWaiter(s.handTo(s.waiter(lock), 100_000)), false)
	})
}

func TestJavaKeepsItsHeadStart(t *testing.T) {
	t.Parallel()
	s := newHandOff(Standalone.New(t), LockKind)
	s.Listen("SUBSCRIBE " + keys.LockChannel(name)) // as a waiter in Java does

	s.plant(stranger)
	s.enqueue(second, time.Minute, s.Kind.HandOff)
	Equal(s, s.release(stranger, 0), 2)
	s.wantHolders("")
	s.release(stranger, 0)
	s.wantHolders(second)
}

// A release that gives Java a head start runs its script again.
func TestOnlyAListenerByNameGetsJavasHeadStart(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		command, channel, rule string
		releases               int64
	}{
		"pattern":       {"PSUBSCRIBE", "*", "+pubsub", 1},
		"Java":          {"SUBSCRIBE", keys.LockChannel("stock"), "+pubsub", 2},
		"NUMSUB denied": {"SUBSCRIBE", keys.LockChannel("stock"), "-pubsub", 2},
	} {
		t.Run(name, func(t *testing.T) {
			f, server := StartRedis(t)
			server.Do("ACL", "SETUSER", "default", test.rule)
			f.Listen(test.command + " " + test.channel)
			hold := f.Lock(f.Client().GetLock("stock"))
			server.Do("ZADD", queue, "-1", stranger, strconv.FormatInt(time.Now().Add(Forever).UnixMilli(), 10), "!"+stranger)
			f.OK(hold.Unlock())
			f.Eventually("the waiter to be called", func() bool { return server.Calls("publish") == 2 })
			Equal(f, server.Calls("hexists"), test.releases) // each run looks for its owner once
		})
	}
}
