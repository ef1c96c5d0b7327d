package faults

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestReplicaAckCrowdKeepsToThePoolAndLosesNoHold(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	s.AddReplica()
	proxy := redistest.NewProxy(t, s.Addr)
	proxy.SetDelay(50 * time.Millisecond)
	c, renewals := f.renewing(proxy.URL(), 6*time.Second, leash.WithReplicaAck(1, time.Second))
	hold := f.seat(c, lockKind, "kept").lock()

	const crowd, pool = 2000, 16
	var served atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(f.ctx)
	defer callers.Wait()
	defer stop()
	for i := range crowd {
		callers.Go(func() {
			for lock := c.GetLock(strconv.Itoa(i)); ctx.Err() == nil; time.Sleep(briefly) {
				if h, err := lock.Lock(ctx); err == nil && h.Unlock() == nil {
					served.Add(1)
				}
			}
		})
	}
	f.eventually("as many turns as callers", func() bool { return served.Load() >= crowd })
	renewals.await(f, time.Now(), "kept", hold)
	if open := proxy.Conns(); open > pool+1 {
		t.Errorf("%d connections", open)
	}
	if waits, turns := s.Calls("wait"), served.Load(); waits > turns/2 {
		t.Errorf("%d WAITs for %d turns", waits, turns)
	}
}
