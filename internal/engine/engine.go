// Package engine is what all kinds of lock share: the waiting loop, holds and their nesting,
// renewal and release. A kind brings only its scripts and rules, in a Kind.
//
// A Target is a name with options. A waiter is one call that seeks it. A grant is one owner's
// lease in Redis. A Hold is one caller's part in a grant. A lane gathers the waiters and grants of one key.
package engine

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/wake"
	"github.com/leash/leash/watchdog"
)

const (
	// Heartbeat is the longest that a waiter sleeps, because its place in Redis must be renewed.
	Heartbeat = time.Second
	// stopGrace is how long Stop lets clean-ups reach Redis.
	stopGrace = 500 * time.Millisecond
)

// Config describes an Engine.
type Config struct {
	Link      *link.Link
	Prefix    string
	Label     string
	Lease     time.Duration
	Heartbeat time.Duration
	Log       *zap.Logger
	Observer  event.Observer
}

// Engine serves the locks of one client.
type Engine struct {
	config      Config
	link        *link.Link
	hub         *wake.Hub
	watchdog    *watchdog.Watchdog[*grant]
	ownerPrefix string
	wakePrefix  string
	placeMillis string // how long a place in a queue lasts without a heartbeat
	serial      atomic.Uint64
	goroutines  sync.WaitGroup

	// mu guards what follows, and the state of every lane, waiter, grant and Hold. It is never held over I/O.
	mu       sync.Mutex
	lanes    map[string]*lane
	tasks    int           // running on goroutines
	progress chan struct{} // if not nil, closed when lanes or tasks run out
	phase    phase
}

type phase int

const (
	open     phase = iota
	draining       // no new owners
	closed         // no holds either
	stopped        // no new goroutines either
)

// New returns an Engine. End it with Stop, then the Link's Close, then Wait.
func New(config Config) *Engine {
	id := uuid.NewString()
	e := &Engine{
		config:      config,
		link:        config.Link,
		ownerPrefix: keys.OwnerPrefix(id, config.Label),
		wakePrefix:  keys.WakePrefix(config.Prefix),
		placeMillis: millis(config.Heartbeat * 5 / 2),
		lanes:       map[string]*lane{},
	}
	e.hub = wake.NewHub(e.link, config.Log, e.wakePrefix+id)
	e.watchdog = watchdog.New(e.renew, (*grant).expire)
	return e
}

// Drain turns away waiters and new owners, and waits until every hold has ended or ctx has.
func (e *Engine) Drain(ctx context.Context) error {
	e.mu.Lock()
	e.enter(draining)
	e.mu.Unlock()
	return e.awaitProgress(ctx, func() bool { return len(e.lanes) == 0 })
}

// Stop ends every hold with ErrClosed without releasing it, and gives clean-ups a moment to finish.
func (e *Engine) Stop() {
	e.mu.Lock()
	e.enter(closed)
	for _, l := range e.lanes {
		for _, g := range slices.Clone(l.grants) {
			g.lose(errs.ErrClosed)
		}
	}
	e.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	_ = e.awaitProgress(ctx, func() bool { return len(e.lanes) == 0 && e.tasks == 0 }) // what is left expires

	e.mu.Lock()
	e.enter(stopped)
	e.mu.Unlock()
}

// Wait waits for the Engine's goroutines.
func (e *Engine) Wait() {
	e.watchdog.Close()
	e.hub.Close()
	e.goroutines.Wait()
}

func (e *Engine) enter(p phase) {
	e.phase = max(e.phase, p)
	for _, l := range e.lanes {
		for _, w := range l.waiters {
			w.signal.Raise()
		}
	}
}

func (e *Engine) awaitProgress(ctx context.Context, done func() bool) error {
	for {
		e.mu.Lock()
		if done() {
			e.mu.Unlock()
			return nil
		}
		if e.progress == nil {
			e.progress = make(chan struct{})
		}
		progress := e.progress
		e.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *Engine) noteProgress() {
	if e.progress != nil && (len(e.lanes) == 0 || e.tasks == 0) {
		close(e.progress)
		e.progress = nil
	}
}

// spawn runs work on a goroutine that Wait waits for, and returns a channel that closes after it.
// Once the Engine has stopped it drops the work. The caller holds e.mu.
func (e *Engine) spawn(work func()) <-chan struct{} {
	done := make(chan struct{})
	if e.phase == stopped {
		close(done)
		return done
	}
	e.tasks++
	e.goroutines.Go(func() {
		work()
		close(done)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.tasks--
		e.noteProgress()
	})
	return done
}

func (e *Engine) newOwner(suffix string) string {
	var digits [20]byte
	return e.ownerPrefix + string(strconv.AppendUint(digits[:0], e.serial.Add(1), 10)) + suffix
}

// millis rounds up, so that Redis never keeps a lease for less time than its holder believes.
func millis(d time.Duration) string {
	return strconv.FormatInt((d + time.Millisecond - 1).Milliseconds(), 10)
}

func earlier(a, b time.Time) time.Time {
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}
