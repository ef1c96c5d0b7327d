// Package latch lets callers in any process wait until a count reaches zero.
//
// The count has no lease: if a worker dies before it counts down, waiters wait until their contexts end.
// All who wait when it reaches zero go on, even if it is set again at once. If Java or leash's first release
// makes that last countdown, though, a waiter misses a zero that is replaced before it looks.
package latch

import (
	"context"
	"strconv"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/handle"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

func latchKeys(key string, _ int) []string { return []string{key, keys.Opening(key)} }

var kind = &engine.Kind{
	Name: "latch",
	Form: &store.Form{
		Layout:           "latch",
		Acquire:          scripts.Load("latch/closed"),
		Keys:             latchKeys,
		SideKeysOptional: true,
		HasRounds:        true,
		JavaChannel:      keys.LatchChannel,
		OwnChannel:       keys.OwnLatchChannel,
	},
}

var (
	setScript       = scripts.Load("latch/set")
	countDownScript = scripts.Load("latch/count_down")
	countScript     = scripts.Load("latch/count")
)

// Latch is a count, which Redisson's RCountDownLatch can share. An absent count is zero.
// Get one from Client.GetCountDownLatch. It is safe for concurrent use.
type Latch handle.Handle

func (l *Latch) handle() *handle.Handle { return (*handle.Handle)(l) }
func (l *Latch) target() *engine.Target { return l.handle().Target() }

// TrySetCount sets the count, which must be positive, and reports false if the latch already has one.
// It is sent once, so it may return ErrUnknownOutcome.
func (l *Latch) TrySetCount(ctx context.Context, count int64) (bool, error) {
	if count < 1 {
		return false, errs.Wrap("set latch", l.target().Name(), errs.Invalid("the count must be positive, not %d", count))
	}
	return l.change(ctx, "set latch", setScript, strconv.FormatInt(count, 10))
}

// CountDown lowers the count by one, unless it is zero. It is sent once, so it may return ErrUnknownOutcome.
func (l *Latch) CountDown(ctx context.Context) error {
	_, err := l.change(ctx, "count down", countDownScript, "")
	return err
}

func (l *Latch) change(ctx context.Context, op string, script *scripts.Script, argument string) (bool, error) {
	redis, name, key, err := l.handle().Link(), l.target().Name(), l.target().Key(), l.target().Check(kind)
	if err == nil {
		err = redis.Ready(ctx)
	}
	if err != nil {
		return false, errs.Wrap(op, name, err)
	}
	args := []string{argument, keys.OwnLatchChannel(key), l.handle().JavaChannel(kind), redis.ShardTag(key)}
	reply, err := redis.RunOnce(ctx, link.Call{Script: script, Keys: latchKeys(key, 0), OptionalKeys: 1, Args: args})
	outcome, _ := reply.AsInt64()
	if outcome < 0 {
		err = store.WrongLayout(kind.Form.Layout)
	}
	return outcome > 0, errs.Wrap(op, name, err)
}

// Count returns the count.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	redis, name, key, err := l.handle().Link(), l.target().Name(), l.target().Key(), l.target().Check(kind)
	if err != nil {
		return 0, errs.Wrap("read latch", name, err)
	}
	reply, err := redis.Run(ctx, link.Call{Script: countScript, Keys: []string{key}})
	if err != nil {
		return 0, errs.Wrap("read latch", name, err)
	}
	count, err := reply.AsInt64()
	if err != nil {
		return 0, errs.Wrap("read latch", name, store.WrongLayout(kind.Form.Layout))
	}
	return count, nil
}

// Wait returns when the count is zero.
func (l *Latch) Wait(ctx context.Context) error {
	_, err := l.target().Await(ctx, kind, "")
	return errs.Wrap("wait for latch", l.target().Name(), err)
}
