// Package store turns the steps of a lock into calls to Redis: typed, batched, and in order for each owner.
// It also wakes the waiters that Redis calls. It knows nothing of callers or their holds.
package store

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/wake"
)

// Config describes a Redis.
type Config struct {
	Link   *link.Link
	Prefix string
	// ClientID is the UUID with which this client's owners start.
	ClientID string
	// Place is how long a place in a queue lasts unless it is renewed.
	Place time.Duration
	// WithoutJava leaves Redisson's channels and hold keys alone.
	WithoutJava bool
	// ReplicaAck is true if a grant counts only once replicas have it.
	ReplicaAck bool
	Log        *zap.Logger
}

// Redis is one client's store.
type Redis struct {
	link        *link.Link
	hub         *wake.Hub
	prefix      string
	wakePrefix  string
	placeMillis string
	withoutJava bool
	replicaAck  bool
	place       time.Duration
	wakeChannel string

	lastClockToken atomic.Pointer[string] // from before the keyspace was split; nil until it is read
}

// New does no I/O.
func New(config Config) *Redis {
	r := &Redis{
		link: config.Link, prefix: config.Prefix, wakePrefix: keys.WakePrefix(config.Prefix),
		placeMillis: Millis(config.Place), place: config.Place, withoutJava: config.WithoutJava, replicaAck: config.ReplicaAck,
	}
	r.wakeChannel = r.wakePrefix + config.ClientID
	r.hub = wake.NewHub(r.link, config.Log, r.wakeChannel)
	return r
}

// Close ends the subscriptions. Close the Link first.
func (r *Redis) Close() { r.hub.Close() }

// Link is for a kind's steps that take no lease, such as a latch's countdown.
func (r *Redis) Link() *link.Link { return r.link }

// Silent reports whether the key's server has stopped answering or serving, or has never answered.
func (r *Redis) Silent(key string) bool { return r.link.Silent(key) || r.link.Failing(key) }

// RTT returns the smallest recent round trip to the key's server, or 0.
func (r *Redis) RTT(key string) time.Duration { return r.link.RTT(key) }

// Failure says why a step failed, and what may be done about it.
type Failure struct {
	// Err is the context's own error, or matches a sentinel.
	Err error
	// Retryable is true if a later attempt may succeed.
	Retryable bool
	// MayHaveRun is false only if the store certainly changed nothing.
	MayHaveRun bool
}

func failed(f *link.Failure) *Failure {
	if f == nil {
		return nil
	}
	return &Failure{Err: f.Err, Retryable: f.Retryable, MayHaveRun: f.MayHaveRun}
}

// tryInOrder sends the call once the one before it, if that was abandoned, can no longer be overtaken.
func (r *Redis) tryInOrder(ctx context.Context, deadline time.Time, before *<-chan struct{}, form *Form, call link.Call) (link.Reply, *link.Failure) {
	if *before != nil {
		select {
		case <-*before:
			*before = nil
		case <-ctx.Done():
			return link.Reply{}, &link.Failure{Err: ctx.Err()}
		case <-time.After(time.Until(deadline)):
			return link.Reply{}, &link.Failure{Err: errs.ErrSilent, Retryable: true}
		}
	}
	reply, failure := r.link.Try(ctx, deadline, call)
	if failure != nil {
		*before = failure.Settled
	}
	return reply, failure
}

// Millis rounds up, so that Redis never keeps a lease for less time than its holder believes.
func Millis(d time.Duration) string {
	return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}
