package store

import (
	"context"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
)

// fence says where an attempt takes its token.
type fence struct {
	counter string // "" if it takes none
	source  Fencing
	// spansSlots is true if the counter lies in another slot than the lock.
	spansSlots bool
}

// fenceOf chooses a plain server's counter, which the first release and Java use too, unless a script cannot reach it.
func (r *Redis) fenceOf(ctx context.Context, deadline time.Time, key string, source Fencing) (fence, *link.Failure) {
	if source == Unfenced {
		return fence{}, nil
	}
	counter := func(inSlot bool) string {
		if source == RedissonTokens {
			return keys.RedissonFence(key, inSlot)
		}
		return keys.Fence(r.prefix, key, inSlot)
	}
	if r.link.Clustered() {
		return fence{counter: counter(true), source: source}, nil
	}
	plain := counter(false)
	if keys.Slot(plain) == keys.Slot(key) {
		return fence{counter: plain, source: source}, nil
	}
	if failure := r.link.ProbeKeyspace(ctx, deadline); failure != nil {
		return fence{}, failure
	}
	// If an ACL denies the probe, the plain counter is still safe: misrouted, it lies with the lock, and a refusal sets Split.
	if !r.link.Split() {
		return fence{counter: plain, source: source, spansSlots: true}, nil
	}
	last, failure := r.lastToken(ctx, deadline, plain, source)
	return fence{counter: counter(true), source: source + Fencing(last)}, failure
}

// lastToken reads the counter that was in use before the keyspace was split. It returns "" if there is none.
func (r *Redis) lastToken(ctx context.Context, deadline time.Time, counter string, source Fencing) (string, *link.Failure) {
	if last := r.lastClockToken.Load(); last != nil && source == ClockTokens {
		return *last, nil
	}
	reply, failure := r.link.Try(ctx, deadline, link.Call{Args: []string{"GET"}, Keys: []string{counter}})
	if failure != nil {
		failure.MayHaveRun = false // the attempt has not
		return "", failure
	}
	last, _ := reply.ToString()
	if source == ClockTokens {
		r.lastClockToken.Store(&last)
	}
	return last, nil
}
