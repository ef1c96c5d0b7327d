package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

const (
	batch     = 10_000 // draws between looks at the clock, which costs more than a draw
	idCallers = 64
)

var errRepeat = errors.New("an ID came twice or out of order")

func cachedNext(r *rig, length time.Duration) (sample, error) {
	c, err := leash.Open(r.site(loopback).addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	ids := c.GetIDGenerator(r.freshKey(), idgen.Start(1)) // the clock would cap the rate at a million a second
	var last int64
	return spin(length, func(ctx context.Context) error {
		for range batch {
			id, err := ids.Next(ctx)
			if err != nil {
				return err
			}
			if id <= last {
				return errRepeat
			}
			last = id
		}
		return nil
	})
}

func atomicAdd(_ *rig, length time.Duration) (sample, error) {
	var counter atomic.Int64
	var last int64
	return spin(length, func(context.Context) error {
		for range batch {
			id := counter.Add(1)
			if id <= last {
				return errRepeat
			}
			last = id
		}
		return nil
	})
}

// spin times one caller's batches, after a warm-up in which the block grows to its demand.
func spin(length time.Duration, drawBatch func(context.Context) error) (sample, error) {
	var s sample
	err := crew(1, 2*length, func(ctx context.Context, _ int) error {
		for _, span := range []time.Duration{length / 5, length} {
			mallocs, start, drawn := memory().Mallocs, time.Now(), 0.0
			for ; drawn == 0 || time.Since(start) < span; drawn += batch {
				if err := drawBatch(ctx); err != nil {
					return err
				}
			}
			took := time.Since(start).Seconds()
			s = sample{rate: drawn / took, timeEach: took / drawn, allocs: float64(memory().Mallocs-mallocs) / drawn}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func blockOfOne(r *rig, length time.Duration) (sample, error) {
	s := r.site(loopback)
	c, err := leash.Open(s.addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	return drawTogether(s, length, nil, c.GetIDGenerator(r.freshKey(), idgen.Start(1), idgen.Block(1)).Next)
}

// bareIncr goes through rueidis, whose pipelining makes it the harder baseline.
func bareIncr(r *rig, length time.Duration) (sample, error) {
	s, key := r.site(loopback), r.freshKey()
	conn, err := openRueidis(s)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return drawTogether(s, length, []string{"incr"}, func(ctx context.Context) (int64, error) {
		return conn.Do(ctx, conn.B().Incr().Key(key).Build()).AsInt64()
	})
}

func drawTogether(s *site, length time.Duration, direct []string, next func(context.Context) (int64, error)) (sample, error) {
	drawn := make([][]int64, idCallers)
	draw := func(span time.Duration) error {
		start := time.Now()
		return crew(idCallers, span, func(ctx context.Context, caller int) error {
			var own []int64
			for time.Since(start) < span {
				id, err := next(ctx)
				if err != nil {
					return err
				}
				own = append(own, id)
			}
			drawn[caller] = own
			return nil
		})
	}
	if err := draw(length / 5); err != nil {
		return nil, err
	}
	read, start := s.meter(), time.Now()
	if err := draw(length); err != nil {
		return nil, err
	}
	took, used := time.Since(start), read()

	all := slices.Concat(drawn...)
	slices.Sort(all)
	total := float64(len(all))
	if len(slices.Compact(all)) != len(all) {
		return nil, errRepeat
	}
	byClients, byScripts := used.commands(direct)
	return sample{
		rate:     total / took.Seconds(),
		sent:     byClients / total,
		scripted: byScripts / total,
		redisCPU: used.redisCPU / total,
		allocs:   used.mallocs / total,
	}, nil
}
