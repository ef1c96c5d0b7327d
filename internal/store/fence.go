package store

import (
	"context"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
)

// fence says where an attempt takes its token.
type fence struct {
	counter string // counter is "" if the attempt takes no token.
	source  string
	// spansSlots is true if the counter lies in another slot than the lock.
	spansSlots bool
}

// fenceOf chooses a plain server's counter, which all other clients of that server use too, unless a script cannot reach it.
func (r *Redis) fenceOf(ctx context.Context, deadline time.Time, key string, source backend.Fencing) (fence, *link.Failure) {
	if source == backend.Unfenced {
		return fence{}, nil
	}
	counter := func(inSlot bool) string {
		if source == backend.RedissonTokens {
			return keys.RedissonFence(key, inSlot)
		}
		return keys.Fence(r.config.Prefix, key, inSlot)
	}
	if r.link.Clustered() {
		return fence{counter: counter(true), source: string(source)}, nil
	}
	plain := counter(false)
	if keys.Slot(plain) == keys.Slot(key) {
		return fence{counter: plain, source: string(source)}, nil
	}
	if failure := r.link.ProbeKeyspace(ctx, deadline); failure != nil {
		return fence{}, failure
	}
	// If an ACL denies the probe, the plain counter is still safe. A proxy that routes by the first key puts it beside the lock,
	// and one that refuses the call makes the Link Split.
	if !r.link.Split() {
		return fence{counter: plain, source: string(source), spansSlots: true}, nil
	}
	last, failure := r.lastToken(ctx, deadline, plain, source)
	return fence{counter: counter(true), source: string(source) + last}, failure
}

// lastToken reads the counter that was in use before the keyspace was split. It returns "" if there is none.
func (r *Redis) lastToken(ctx context.Context, deadline time.Time, counter string, source backend.Fencing) (string, *link.Failure) {
	if last := r.lastClockToken.Load(); last != nil && source == backend.ClockTokens {
		return *last, nil
	}
	reply, failure := r.link.Try(ctx, deadline, Call{Args: []string{"GET"}, Keys: []string{counter}})
	if failure != nil {
		failure.MayHaveRun = false // The attempt itself has not been sent.
		return "", failure
	}
	last, _ := reply.ToString()
	if source == backend.ClockTokens {
		r.lastClockToken.Store(&last)
	}
	return last, nil
}
