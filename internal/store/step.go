package store

import (
	"context"

	"github.com/leash/leash/internal/backend"
)

// Step is a backend.Step that is safe to run twice. It builds a call whose reply is a number, or an array of at least one.
type Step func(Env) Call

// Idempotent is true.
func (Step) Idempotent() bool { return true }

// StepOnce is a Step that must not run twice.
type StepOnce Step

// Idempotent is false.
func (StepOnce) Idempotent() bool { return false }

// Run takes a Step or a StepOnce. Unless it fails, it returns at least one number.
func (r *Redis) Run(ctx context.Context, key string, step backend.Step) ([]int64, error) {
	if err := r.link.Ready(ctx); err != nil {
		return nil, err
	}
	run, build := r.link.Run, Step(nil)
	switch step := step.(type) {
	case Step:
		build = step
	case StepOnce:
		run, build = r.link.RunOnce, Step(step)
	}
	reply, err := run(ctx, build(r.env(key)))
	if err != nil {
		return nil, err
	}
	if reply.IsInt64() {
		number, _ := reply.ToInt64()
		return []int64{number}, nil
	}
	numbers, _ := reply.AsIntSlice()
	if len(numbers) == 0 {
		return nil, unexpected(reply.String())
	}
	return numbers, nil
}
