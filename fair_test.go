package leash_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/leash/leash"
)

func TestFair(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"a live waiter keeps its place":   liveWaiterKeepsPlace,
			"dead waiters cost a single wait": deadWaitersCostOneWait,
		})
	})
}

// queueUp adds fair callers behind so many, one at a time. Each sends its number from inside the lock.
func (f *fixture) queueUp(behind int, entered chan<- int, contexts ...context.Context) {
	clients := []*leash.Client{f.client(), f.client()}
	for i, ctx := range contexts {
		go func() {
			_ = clients[i%2].GetLock(f.name, leash.Fair()).Do(ctx, func(context.Context) error { entered <- i; return nil })
		}()
		f.awaitQueue(int64(behind + i + 1))
	}
}

func liveWaiterKeepsPlace(f *fixture) {
	hold := f.lock(f.ctx, f.client().GetLock(f.name))
	entered := make(chan int, 8)
	f.queueUp(0, entered, slices.Repeat([]context.Context{f.ctx}, 8)...)
	time.Sleep(4 * time.Second) // longer than a place lasts without a heartbeat
	f.ok(hold.Unlock())
	for i := range 8 {
		equal(f, receive(f, entered), i)
	}
}

func deadWaitersCostOneWait(f *fixture) {
	hold := f.lock(f.ctx, f.client().GetLock(f.name))
	var doomed []process
	for range 10 {
		doomed = append(doomed, f.spawn("hold", "fair", ""))
	}
	f.awaitQueue(10)
	quitting, quit := context.WithCancel(f.ctx)
	entered := make(chan int, 10)
	f.queueUp(10, entered, slices.Repeat([]context.Context{quitting, f.ctx}, 5)...)

	for _, p := range doomed {
		f.ok(p.Process.Kill())
	}
	killed := time.Now()
	quit()
	f.ok(hold.Unlock())
	equal(f, receive(f, entered), 1)
	if delay := time.Since(killed); delay > 3*time.Second {
		f.Errorf("the dead delayed the living by %v", delay)
	}
	for i := 3; i < 10; i += 2 {
		equal(f, receive(f, entered), i)
	}
}
