package main

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// These tests put GetMutex and the real redsync or redislock on one key.

const key = "stock"

type neighbours struct {
	*testing.T
	ctx    context.Context
	server *redistest.Server
	peer   client
}

func besideEachPeer(t *testing.T, test func(n neighbours)) {
	t.Parallel()
	for name, open := range map[string]func(*site, int) (client, error){"redsync": openRedsync(redsync.WithRetryDelay(peerRetry)), "redislock": openRedislock} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			peer, err := open(&site{addr: server.Addr}, 1)
			must(t, err)
			t.Cleanup(peer.close)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			test(neighbours{t, ctx, server, peer})
		})
	}
}

func (n neighbours) leash(opts ...leash.Option) *leash.Client {
	c, err := leash.Open(n.server.Addr, append(opts, leash.WithLogger(nil))...)
	must(n.T, err)
	n.Cleanup(func() { _ = c.Close() })
	return c
}

func (n neighbours) lock(l leash.Locker) *leash.Hold {
	n.Helper()
	hold, err := l.Lock(n.ctx)
	must(n.T, err)
	return hold
}

func (n neighbours) peerLocks() held {
	n.Helper()
	hold, err := n.peer.lock(n.ctx, key)
	must(n.T, err)
	return hold
}

// peerIsKeptOut has the peer retry for d.
func (n neighbours) peerIsKeptOut(d time.Duration) {
	n.Helper()
	ctx, cancel := context.WithTimeout(n.ctx, d)
	defer cancel()
	if _, err := n.peer.lock(ctx, key); err == nil {
		n.Fatal("the peer got in")
	} else if deadline, _ := ctx.Deadline(); time.Now().Before(deadline) {
		n.Fatalf("the peer failed instead of waiting: %v", err)
	}
}

func (n neighbours) expect(err, want error) {
	n.Helper()
	if !errors.Is(err, want) {
		n.Fatalf("got %v, want %v", err, want)
	}
}

func TestMutexKeepsThePeerOutPastItsLease(t *testing.T) {
	besideEachPeer(t, func(n neighbours) {
		hold := n.lock(n.leash(leash.WithLease(time.Second)).GetMutex(key))
		n.peerIsKeptOut(1300 * time.Millisecond)
		must(n.T, hold.Unlock())
		must(n.T, n.peerLocks().Unlock())
	})
}

func TestPeerKeepsTheMutexOutUntilItUnlocks(t *testing.T) {
	besideEachPeer(t, func(n neighbours) {
		theirs := n.peerLocks()
		token, mutex := n.server.Text("GET", key), n.leash().GetMutex(key)
		_, err := mutex.TryLock(n.ctx)
		n.expect(err, leash.ErrNotAcquired)
		if status, err := mutex.Status(n.ctx); err != nil || !status.Locked || status.TTL <= 0 {
			n.Errorf("status %+v, %v", status, err)
		}

		// The peer publishes nothing, and its lease outlasts the test: only the recheck can find the release.
		entered := make(chan error, 1)
		go func() { entered <- mutex.Do(n.ctx, func(context.Context) error { return nil }) }()
		select {
		case err := <-entered:
			n.Fatalf("the waiter returned while the peer held the lock: %v", err)
		case <-time.After(200 * time.Millisecond):
		}
		if got := n.server.Text("GET", key); got != token {
			n.Errorf("the peer's token became %q", got)
		}
		must(n.T, theirs.Unlock())
		must(n.T, <-entered)
	})
}

func TestExpiredPeerCannotReleaseTheMutex(t *testing.T) {
	besideEachPeer(t, func(n neighbours) {
		stale := n.peerLocks()
		n.server.Do("PEXPIRE", key, "50")
		hold := n.lock(n.leash().GetMutex(key))
		if stale.Unlock() == nil {
			n.Error("the peer released a lock that it had lost")
		}
		n.peerIsKeptOut(50 * time.Millisecond)
		must(n.T, hold.Unlock())
	})
}

func TestLostMutexLeavesThePeersLockAlone(t *testing.T) {
	besideEachPeer(t, func(n neighbours) {
		// With the long lease it is the release that meets the peer's token, with the short one a renewal.
		for _, lease := range []time.Duration{time.Minute, 900 * time.Millisecond} {
			stale := n.lock(n.leash(leash.WithLease(lease)).GetMutex(key))
			n.server.Do("DEL", key)
			theirs := n.peerLocks()
			if lease < time.Minute {
				redistest.Eventually(n, "the loss", func() bool { return stale.Context().Err() != nil })
			}
			n.expect(stale.Unlock(), leash.ErrLost)
			if ttl := time.Duration(n.server.Int("PTTL", key)) * time.Millisecond; ttl < peerLease/2 || ttl > peerLease {
				n.Errorf("the peer's TTL became %v", ttl)
			}
			must(n.T, theirs.Unlock())
		}
	})
}

func TestMutexAndPeerSellTogether(t *testing.T) {
	besideEachPeer(t, func(n neighbours) {
		const buyers, salesEach = 12, 25
		sides := []client{n.peer}
		for range 2 {
			mutex := n.leash().GetMutex(key, leash.RecheckEvery(peerRetry))
			sides = append(sides, client{lock: func(ctx context.Context, _ string) (held, error) { return mutex.Lock(ctx) }})
		}
		shop := track{trial: trial{soldKey: "sold"}, store: redis.NewClient(&redis.Options{Addr: n.server.Addr})}
		defer func() { _ = shop.store.Close() }()
		n.server.Do("SET", shop.soldKey, "0")

		// Everyone buys until the slowest is served, so both libraries contend to the end.
		var inside, served, sales atomic.Int64
		must(n.T, crew(buyers, 15*time.Second, func(ctx context.Context, buyer int) error {
			for bought := 1; served.Load() < buyers; bought++ {
				hold, err := sides[buyer%len(sides)].lock(ctx, key)
				if err != nil {
					return err
				}
				if inside.Add(1) != 1 {
					return errOverlap
				}
				err = shop.sell()
				inside.Add(-1)
				if err := errors.Join(err, hold.Unlock()); err != nil {
					return err
				}
				sales.Add(1)
				if bought == salesEach {
					served.Add(1)
				}
				// The peers know no queue, so a buyer that never paused could shut the others out.
				time.Sleep(5 * time.Millisecond)
			}
			return nil
		}))
		if got := n.server.Int("GET", shop.soldKey); got != sales.Load() {
			n.Errorf("%d sales were counted as %d", sales.Load(), got)
		}
	})
}
