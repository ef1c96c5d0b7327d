package sequence

import (
	"context"
	"strconv"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

var (
	getScript  = scripts.Load("counter/get")
	addScript  = scripts.Load("counter/add")
	swapScript = scripts.Load("counter/swap")
)

// AtomicLong is a handle on an int64 in Redis. Package idgen documents it.
type AtomicLong struct {
	pool *Pool
	name string
}

// AtomicLong returns a handle. Its first call reports a bad name.
func (p *Pool) AtomicLong(name string) *AtomicLong { return &AtomicLong{pool: p, name: name} }

// Get returns the value.
func (a *AtomicLong) Get(ctx context.Context) (int64, error) {
	value, err := a.run(ctx, getScript)
	return value, errs.Wrap("get", a.name, err)
}

// Add returns the new value.
func (a *AtomicLong) Add(ctx context.Context, delta int64) (int64, error) {
	value, err := a.run(ctx, addScript, decimal(delta))
	return value, errs.Wrap("add to", a.name, err)
}

// Swap returns the old value.
func (a *AtomicLong) Swap(ctx context.Context, value int64) (int64, error) {
	old, err := a.run(ctx, swapScript, decimal(value))
	return old, errs.Wrap("set", a.name, err)
}

// CompareAndSwap reports whether it found expected, and so set value.
func (a *AtomicLong) CompareAndSwap(ctx context.Context, expected, value int64) (bool, error) {
	old, err := a.run(ctx, swapScript, decimal(value), decimal(expected))
	return err == nil && old == expected, errs.Wrap("compare and set", a.name, err)
}

func (a *AtomicLong) run(ctx context.Context, script *scripts.Script, args ...string) (int64, error) {
	if err := a.pool.admit(ctx, a.name); err != nil {
		return 0, err
	}
	send := a.pool.config.Link.RunOnce
	if script == getScript {
		send = a.pool.config.Link.Run
	}
	reply, err := send(ctx, link.Call{Script: script, Keys: []string{a.pool.config.Prefix + a.name}, Args: args})
	switch {
	case refusedWith(err, "would overflow"):
		return 0, ErrOverflow
	case refusedWith(err, "not an integer"):
		return 0, errForeign
	case err != nil:
		return 0, err
	case reply.IsNil():
		return 0, errExpiring
	}
	text, _ := reply.ToString()
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errForeign
	}
	return value, nil
}
