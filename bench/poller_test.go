package main

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leash/leash/internal/test/redistest"
)

// A poller stands in no queue, so it gets in only if leash's clients sometimes leave the key free.
func TestPollerGetsTurnsOnABusyMutex(t *testing.T) {
	t.Parallel()
	const clients, callersEach, turns = 4, 2, 3
	n := neighbours{T: t, server: redistest.Start(t)}
	conn := redis.NewClient(&redis.Options{Addr: n.server.Addr})
	defer func() { _ = conn.Close() }()
	shop := track{trial: trial{soldKey: "sold"}, store: conn}
	n.server.Do("SET", shop.soldKey, "0")

	var inside, sales, polled atomic.Int64
	sell := func() error {
		if inside.Add(1) != 1 {
			return errOverlap
		}
		defer inside.Add(-1)
		sales.Add(1)
		return shop.sell()
	}
	var salesOf [clients]atomic.Int64
	poll := func(ctx context.Context) error {
		for ; polled.Load() < turns; polled.Add(1) {
			// A turn proves something only once every client is back in the race.
			for i := range salesOf {
				for before := salesOf[i].Load(); salesOf[i].Load() == before && ctx.Err() == nil; {
					time.Sleep(peerRetry)
				}
			}
			if err := pollFor(ctx, conn); err != nil {
				return err
			}
			if err := errors.Join(sell(), conn.Del(ctx, key).Err()); err != nil {
				return err
			}
		}
		return nil
	}
	callers := []func(context.Context) error{poll}
	for i := range clients {
		mutex := n.leash().GetMutex(key)
		for range callersEach {
			callers = append(callers, func(ctx context.Context) error {
				for polled.Load() < turns {
					if err := mutex.Do(ctx, func(context.Context) error { return sell() }); err != nil {
						return err
					}
					salesOf[i].Add(1)
				}
				return nil
			})
		}
	}
	if err := crew(len(callers), time.Minute, func(ctx context.Context, i int) error { return callers[i](ctx) }); err != nil {
		t.Fatalf("the poller had %d of %d turns, in %d sales: %v", polled.Load(), turns, sales.Load(), err)
	}
	if got := n.server.Int("GET", shop.soldKey); got != sales.Load() {
		t.Errorf("%d sales were counted as %d", sales.Load(), got)
	}
}

func pollFor(ctx context.Context, conn *redis.Client) error {
	for {
		err := conn.Do(ctx, "SET", key, "poller", "NX", "PX", peerLease.Milliseconds()).Err()
		if !errors.Is(err, redis.Nil) {
			return err
		}
		time.Sleep(peerRetry)
	}
}
