package engine

import (
	"sync"
	"time"

	"github.com/leash/leash/watchdog"
)

// lane is all that this client has to do with one key. It exists only while the key is held or awaited.
// Its mutex guards its lines and their waiters, and the nesting in its grants.
type lane struct {
	engine *Engine
	key    string

	mu      sync.Mutex
	lines   chain[line]  // those that wait come first, and are few; each TryLock has one of its own
	grants  chain[grant] // oldest first
	waiting int          // callers in the lines that wait
	retired bool
}

// lockLane returns the key's lane, with its mutex held.
func (e *Engine) lockLane(key string) *lane {
	for {
		e.mu.Lock()
		l := e.lanes[key]
		if l == nil {
			l = &lane{engine: e, key: key}
			e.lanes[key] = l
		}
		e.mu.Unlock()
		if l.mu.Lock(); !l.retired {
			return l
		}
		l.mu.Unlock()
	}
}

// unlock releases the mutex, and retires the lane if it is empty.
func (l *lane) unlock() {
	if l.lines.len == 0 && l.grants.len == 0 && !l.retired {
		l.retired = true
		l.engine.mu.Lock()
		delete(l.engine.lanes, l.key)
		l.engine.mu.Unlock()
	}
	l.mu.Unlock()
}

// findLine returns nil if nobody waits in that way.
func (l *lane) findLine(key lineKey) *line {
	for ln := range l.lines.all() {
		if ln.order == noWaiting {
			break
		}
		if ln.lineKey == key {
			return ln
		}
	}
	return nil
}

// blocks reports whether a grant of this client keeps the kind out, so that there is no need to ask.
func (l *lane) blocks(kind *Kind) bool {
	return kind.Sole && l.grants.len > 0 && l.grants.last().kind == kind
}

func (l *lane) addGrant(g *grant) {
	l.grants.pushBack(&g.inLane, g)
	l.engine.grants.add(1)
}

// removeGrant has the lines of its kind ask at once. The others hear from the store.
func (l *lane) removeGrant(g *grant) {
	l.grants.remove(&g.inLane)
	for ln := range l.lines.all() {
		if ln.order == noWaiting {
			break
		}
		if ln.kind == g.kind {
			ln.wake()
		}
	}
	l.engine.grants.add(-1)
}

// loseOlderThan follows proof that the key was free at some moment after the given one.
func (l *lane) loseOlderThan(moment time.Time) {
	for g := range l.grants.all() {
		if !g.confirmed.Before(moment) {
			break
		}
		g.lose(lostBecause(watchdog.ErrGone))
	}
}
