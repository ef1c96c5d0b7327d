// Package engine is what all kinds of lock share: waiting, holds and their nesting, renewal and release.
// It reaches the locks through a Store, and knows of a kind only the rules in its Kind.
//
// A Target is a name with options. A waiter is one call that seeks it. A grant is one owner's lease, and a Hold
// one caller's part in a grant. A lane has the grants of one key, and the lines in which its waiters stand.
// docs/architecture.md draws their states.
//
// Mutexes are taken in the order lane, grant, Hold, and none is held over I/O or users' code.
// A crowd of callers meets only at its lane's, which neither renewal nor the end of a lease needs.
package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// Heartbeat is the longest that a line rests, because its place in the queue must be renewed.
const Heartbeat = time.Second

// Store keeps the locks. store.Redis documents the methods.
type Store interface {
	Acquire(ctx context.Context, deadline time.Time, o *store.Owner, ask store.Ask) (store.Answer, *store.Failure)
	Recount(ctx context.Context, deadline time.Time, o *store.Owner, depth store.Depth) (held bool, _ *store.Failure)
	Renew(deadline time.Time, renewals []store.Renewal, settle func(store.Renewed))
	Extend(deadline time.Time, o *store.Owner, lease time.Duration, onItsWay func()) (_ *store.Failure, gone error)
	Release(deadline time.Time, o *store.Owner, busy time.Duration) (store.Released, *store.Failure)
	Downgrade(deadline time.Time, from, to *store.Owner, lease time.Duration) (held bool, _ *store.Failure)
	Keep(deadline time.Time, key string, places store.Places)

	// These do no I/O.
	Forget(o *store.Owner)
	Silent(key string) bool
	RTT(key string) time.Duration
}

// Config describes an Engine.
type Config struct {
	Store  Store
	Prefix string
	// OwnerStem starts the name of each owner.
	OwnerStem string
	Lease     time.Duration
	Heartbeat time.Duration
	// Outage is how long a call keeps trying while the Store cannot serve it.
	Outage time.Duration
	// LocalReentry has nested calls return before the store shows them.
	LocalReentry bool
	Log          *zap.Logger
	Observer     event.Observer
}

// Engine serves the locks of one client.
type Engine struct {
	config   Config
	store    Store
	names    store.Names
	watchdog *watchdog.Watchdog[*grant]
	epoch    time.Time
	// Callers pass this before they touch the watchdog, so that renewal waits for one of them at most.
	turnstile sync.Mutex

	stopping  context.Context // ends with the phase open
	beginStop context.CancelCauseFunc
	phase     atomic.Int32
	grants    gauge // those in lanes
	unlocks   gauge // those that Stop waits for
	tasks     crew  // does the I/O that no caller carries
	reports   crew  // runs the observer and the logger, which may never return

	mu    sync.Mutex
	lanes map[string]*lane
}

// New returns an Engine. End it with Stop, then whatever ends the Store's calls, then Wait.
func New(config Config) *Engine {
	e := &Engine{config: config, store: config.Store, epoch: time.Now(), lanes: map[string]*lane{}}
	e.stopping, e.beginStop = context.WithCancelCause(context.Background()) //nolint:gosec // Stop calls it
	e.names.Stem = config.OwnerStem
	e.watchdog = watchdog.New(e.renew, (*grant).expire)
	return e
}

// elapsed is the monotonic clock, as a number that can be stored atomically.
func (e *Engine) elapsed() int64 { return int64(time.Since(e.epoch)) }

// Aside runs users' code on a goroutine that Wait gives a last moment.
func (e *Engine) Aside(report func()) { e.reports.start(report) }

func (e *Engine) warn(message string, fields ...zap.Field) {
	e.reports.start(func() { e.config.Log.Warn(message, fields...) })
}

// earlier takes a zero b for never.
func earlier(a, b time.Time) time.Time {
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}
