package store

import (
	"context"
	"strconv"
	"time"

	"github.com/leash/leash/internal/link"
)

// headStart is what Java's waiters get over leash's. They have no place in the queue, and would lose nearly every race.
const headStart = 2 * time.Millisecond

// The replies of a release or a renewal, which lib/data.lua names too.
const (
	replacedByData = -2
	heldWithData   = -1
	notHeld        = 0
	heardByJava    = 2
)

// Released is the outcome of a Release.
type Released struct {
	// Held is true if the owner held the lock until this call.
	Held bool
	// Data is true if the key holds the application's own data, which stays.
	Data bool
	// Repeated is true if an attempt that got no answer may have released it already.
	Repeated bool
	// Yield, if positive, means that nobody was woken, for the sake of waiters outside the queue.
	// The client must not ask for that long, and then must call Release again.
	Yield time.Duration
}

// Release removes the owner from the lock and from its queue, and may hand the lock on. It keeps trying until the deadline.
// busy is for how long the lock has not been free, as far as the caller knows.
func (r *Redis) Release(deadline time.Time, o *Owner, busy time.Duration) (released Released, _ *Failure) {
	if o.Form.Release == nil {
		return released, nil
	}
	ctx, channel := context.Background(), r.JavaChannel(o.Form.JavaChannel, o.Key)
	if o.Form.Herald != nil {
		channel = o.Form.Herald(o.Key)
	}
	args := append(make([]string, 0, 6), o.Name, r.wakePrefix, channel, r.link.ShardTag(o.Key), Millis(o.Lease))
	if o.Form.Herald != nil {
		args = append(args, o.Detail)
	}
	args = append(r.withFair(r.withHandOff(args, o, busy), o), o.Legacy...)
	// The side keys can be spared, as all their entries expire.
	call := link.Call{Script: o.Form.Release, Keys: o.keys, OptionalKeys: len(o.keys) - 1, Args: args, Repeatable: true}
	if o.acquiring != nil {
		<-o.acquiring // it closes with its connection at the latest
		deadline = later(deadline, time.Now().Add(time.Second))
	}
	failure := r.link.Retry(ctx, deadline, func() *link.Failure {
		reply, failure := r.link.Try(ctx, deadline, call)
		if failure != nil {
			released.Repeated = released.Repeated || failure.MayHaveRun
			return failure
		}
		outcome, _ := reply.AsInt64()
		released.Held = outcome != notHeld && outcome != replacedByData
		released.Data = outcome == heldWithData || outcome == replacedByData
		if outcome == heardByJava {
			released.Yield = headStart
		}
		return nil
	})
	return released, failed(failure)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Depth counts the holds that share one owner's grant.
type Depth struct{ Exclusive, Shared int }

// Recount makes Redis show the depth, and reports whether the owner still holds the lock. It keeps trying until the deadline.
// It sets the count and never adds, so it is safe to repeat.
func (r *Redis) Recount(ctx context.Context, deadline time.Time, o *Owner, depth Depth) (held bool, _ *Failure) {
	args := r.withHoldKeys([]string{o.Name, strconv.Itoa(depth.Exclusive), strconv.Itoa(depth.Shared)}, o.Form)
	call := link.Call{Script: o.Form.Recount, Keys: o.keys[:1], Args: args, Repeatable: true}
	return r.confirm(ctx, deadline, &o.counting, o.Form, call)
}

// Downgrade has to take the place of from, for so long a lease, and reports whether it holds the lock. It keeps trying until the deadline.
func (r *Redis) Downgrade(deadline time.Time, from, to *Owner, lease time.Duration) (held bool, _ *Failure) {
	args := []string{from.Name, r.wakePrefix, r.JavaChannel(from.Form.JavaChannel, from.Key), r.link.ShardTag(from.Key), to.Name, Millis(lease)}
	call := link.Call{Script: from.Form.Downgrade, Keys: from.keys, Args: r.withHoldKeys(args, to.Form), Repeatable: true}
	return r.confirm(context.Background(), deadline, &from.acquiring, from.Form, call)
}

// confirm repeats a step until it says whether its owner holds the lock.
func (r *Redis) confirm(ctx context.Context, deadline time.Time, before *<-chan struct{}, form *Form, call link.Call) (held bool, _ *Failure) {
	failure := r.link.Retry(ctx, deadline, func() *link.Failure {
		reply, failure := r.tryInOrder(ctx, deadline, before, form, call)
		held, _ = reply.AsBool()
		return failure
	})
	return held, failed(failure)
}
