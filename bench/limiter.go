package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/leash/leash"
	"github.com/leash/leash/ratelimit"
)

// The quota is never used up and seldom repaid in full, so every call reads and writes its key.
const (
	quotaPerSecond = 1000
	quotaBurst     = 1_000_000_000
)

var errRefused = errors.New("a call within the quota was refused")

func limiters(callers int) []entrant {
	withLeash := func(r *rig, length time.Duration) (sample, error) {
		s := r.site(loopback)
		c, err := leash.Open(s.addr)
		if err != nil {
			return nil, err
		}
		defer func() { _ = c.Close() }()
		limiter := c.GetRateLimiter(r.freshKey(), quotaPerSecond, time.Second, ratelimit.Burst(quotaBurst))
		return allowTogether(s, callers, length, func(ctx context.Context) (bool, error) {
			result, err := limiter.Allow(ctx)
			return result.Allowed, err
		})
	}
	withRedisRate := func(r *rig, length time.Duration) (sample, error) {
		s, key := r.site(loopback), r.freshKey()
		conn := openGoRedis(s, callers)
		defer func() { _ = conn.Close() }()
		limiter := redis_rate.NewLimiter(conn)
		return allowTogether(s, callers, length, func(ctx context.Context) (bool, error) {
			result, err := limiter.Allow(ctx, key, redis_rate.Limit{Rate: quotaPerSecond, Period: time.Second, Burst: quotaBurst})
			return err == nil && result.Allowed == 1, err
		})
	}
	return []entrant{{"leash", subject, withLeash}, {"redis_rate", goPeer, withRedisRate}}
}

func allowTogether(s *site, callers int, length time.Duration, allow func(context.Context) (bool, error)) (sample, error) {
	var calls atomic.Int64
	ask := func(span time.Duration) error {
		calls.Store(0)
		start := time.Now()
		return crew(callers, span, func(ctx context.Context, _ int) error {
			for more := true; more; more = time.Since(start) < span {
				allowed, err := allow(ctx)
				if err != nil {
					return err
				}
				if !allowed {
					return errRefused
				}
				calls.Add(1)
			}
			return nil
		})
	}
	if err := ask(length / 5); err != nil {
		return nil, err
	}
	read, start := s.meter(), time.Now()
	if err := ask(length); err != nil {
		return nil, err
	}
	took, used, total := time.Since(start), read(), float64(calls.Load())
	byClients, byScripts := used.commands(nil)
	return sample{
		rate:     total / took.Seconds(),
		sent:     byClients / total,
		scripted: byScripts / total,
		redisCPU: used.redisCPU / total,
		allocs:   used.mallocs / total,
	}, nil
}
