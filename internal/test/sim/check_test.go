package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/watchdog"
)

// promise is one of the rules that the package comment lists.
type promise string

const (
	exclusion    promise = "exclusion"
	hearsFirst   promise = "the holder hears first"
	renewal      promise = "renewal"
	nothingLeft  promise = "nothing is left"
	noBusyWait   promise = "no busy waiting"
	noLostWakeUp promise = "no lost wake-up"
	noStarving   promise = "no client starves"
	deadWaiters  promise = "dead waiters"
	fullRate     promise = "the full rate"
	trueDepth    promise = "the depth"
	trueErrors   promise = "errors are true"
)

// limits are how long a client may keep a caller waiting. Zero means that the round sets none.
type limits struct {
	whileFree, unserved time.Duration
	perPlace            bool // whileFree starts again when the first waiter leaves, as Fair callers can do one after another
}

// watch is what the checker knows of a key. The checks run under the world's mutex.
type watch struct {
	present   []*call       // those that hold it, or did until their context ended
	demands   []demand      // by client, and by whether they read
	idleSince time.Duration // it has been free with no grant since then, if it is free
	lastToken int64
}

// demand is a stretch in which a client always had a caller waiting, and none was served.
type demand struct {
	callers      int
	since, until time.Duration
}

func (w *world) object(p promise, format string, args ...any) {
	if w.objections[p] == "" {
		w.objections[p] = fmt.Sprintf("at %v: ", w.now()) + fmt.Sprintf(format, args...)
	}
}

// isMild reports whether every call gets through before long.
func (w *world) isMild() bool { return w.weather == calm || w.weather == lossy }

func (k *key) demandOf(c *call) *demand {
	if c.kind == readKind {
		return &k.demands[2*c.client.id+1]
	}
	return &k.demands[2*c.client.id]
}

func (k *key) noteArrival(c *call) {
	d := k.demandOf(c)
	if c.kind == latchKind {
		k.version++ // Each caller that comes to a latch is a reason to ask, to learn which opening was the last before it.
	}
	d.callers++
	if d.callers == 1 || d.until <= c.start {
		d.since, d.until = c.start, 0
	}
	d.until = max(d.until, c.start+c.patience)
}

func (k *key) noteReturn(c *call, served bool) {
	k.checkWaits()
	d := k.demandOf(c)
	d.callers--
	if served {
		d.since = k.now()
	}
}

func (k *key) checkWaits() {
	now := k.now()
	for i, d := range k.demands {
		if d.callers == 0 || k.clients[i/2].pauseTo > 0 {
			continue
		}
		end := min(now, d.until)
		if idle := end - max(d.since, k.idleSince); k.whileFree > 0 && idle > k.whileFree && k.isFree() {
			broken := noLostWakeUp
			if k.weather == pausing {
				broken = deadWaiters
			}
			k.object(broken, "client %d waited %v for a free key", i/2, idle)
		}
		if k.unserved > 0 && end-d.since > k.unserved {
			k.object(noStarving, "client %d had callers for %v, and none was served", i/2, end-d.since)
		}
	}
}

// checkAttempt objects to a waiter that asks again and again while nothing changes.
func (k *key) checkAttempt(p *entry) {
	p.needless++
	if p.version != k.version || k.now()-p.askedAt > engine.Heartbeat/4 {
		p.needless = 0
	}
	p.version, p.askedAt = k.version, k.now()
	if p.needless > 8 && k.weather == calm {
		k.object(noBusyWait, "%s keeps asking", p.name)
	}
}

// checkExpiry allows what only a fault or a lease's own limit explains.
func (k *key) checkExpiry(e *entry) {
	if e.lease == k.lease && k.isMild() || e.lease == 0 && k.weather == calm && e.kind != latchKind {
		k.object(nothingLeft, "%s was left to expire", e.name)
	}
}

// checkEntry compares a hold whose context is live with all others that are.
func (k *key) checkEntry(c *call, token int64) {
	rivals := 0
	for _, other := range k.present {
		if other.outer == c.outer && (c.kind != readKind || other.kind != readKind) && !isClosed(other.done) {
			rivals++
		}
	}
	k.present = append(k.present, c)
	if rivals >= k.permits {
		k.object(exclusion, "client %d holds %s beside %d others", c.client.id, k.name, rivals)
	}
	if c.outer == nil && token != 0 {
		if token <= k.lastToken {
			k.object(exclusion, "token %d came after %d", token, k.lastToken)
		}
		k.lastToken = token
	}
	for _, h := range k.holders {
		if c.outer == nil && c.kind == lockKind && k.weather == calm && h.depth.Exclusive > 1 {
			k.object(trueDepth, "client %d's new hold of %s shows the depth %d", c.client.id, k.name, h.depth.Exclusive)
		}
	}
	k.checkLease(c)
}

// checkLease is for a hold that was live until this instant. The server must keep its lease for a margin more.
func (k *key) checkLease(c *call) {
	if c.outer != nil {
		return
	}
	lease, now := k.lease, k.now()
	if limit := max(c.options.FixedLease, c.options.MaxHold); limit > 0 {
		lease = min(lease, limit)
	}
	uncovered, left := 0, time.Duration(0)
	for _, other := range k.present {
		if other.client == c.client && other.outer == nil && !isClosed(other.done) {
			uncovered++
		}
	}
	for _, h := range k.holders {
		if h.client == c.client && h.deadline > now {
			uncovered, left = uncovered-1, max(left, h.deadline-now)
		}
	}
	if uncovered > 0 || left < watchdog.Margin(lease) {
		k.object(hearsFirst, "client %d's hold of %s was live with %v of its lease left", c.client.id, k.name, left)
	}
}

// mayHaveFailed allows for the pause between a failed attempt and the next.
func (c *call) mayHaveFailed() bool {
	cl := c.client
	return cl.troubleUntil > 0 && cl.troubleUntil > c.start-time.Second || cl.pauseTo > 0 && cl.pauseFrom <= cl.now()
}

func (c *call) mayBeLost() bool {
	return c.options.FixedLease > 0 || c.options.MaxHold > 0 || !c.client.isMild() && (c.client.pauseTo > 0 || c.client.troubleUntil > 0)
}

func (w *world) checkError(ctx context.Context, c *call, err error) {
	took, isTrue := w.now()-c.start, false
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		w.totals.cancelled++
		isTrue = isClosed(ctx.Done()) && err == ctx.Err() //nolint:errorlint // it must be bare
	case errors.Is(err, errs.ErrNotAcquired):
		w.totals.refused++
		isTrue = c.try || c.options.MaxWait > 0 && took >= c.options.MaxWait
	case errors.Is(err, errs.ErrUnavailable):
		w.totals.unavailable++
		isTrue = c.mayHaveFailed()
	case errors.Is(err, errs.ErrLost):
		w.totals.lostEarly++
		isTrue = (c.outer != nil || len(c.keys) > 1) && c.mayBeLost()
	}
	if !isTrue {
		w.object(trueErrors, "client %d got %q after %v", c.client.id, err, took)
	}
	if w.isMild() && took > c.patience+250*time.Millisecond {
		w.object(trueErrors, "a caller with %v to spare got %q after %v", c.patience, err, took)
	}
}

func (w *world) checkUnlock(c *call, began time.Duration, err error) {
	if c.outer != nil && w.localReentry {
		w.totals.localReentries++
		if w.now() > began {
			w.object(trueDepth, "a local Unlock took %v", w.now()-began)
		}
	}
	switch {
	case err == nil:
	case errors.Is(err, errs.ErrLost):
		w.totals.lost++
		if !c.mayBeLost() {
			w.object(renewal, "client %d: %v", c.client.id, err)
		}
	case !errors.Is(err, errs.ErrUnavailable) || !c.mayHaveFailed():
		w.object(trueErrors, "client %d's Unlock: %v", c.client.id, err)
	}
}

// checkEnd is for when the callers have long gone.
func (w *world) checkEnd(quietSince time.Duration) {
	for _, k := range w.keys {
		k.sweep()
		k.dropDead()
		if len(k.holders)+len(k.queue) > 0 {
			w.object(nothingLeft, "%s still has %d holders and %d waiters", k.name, len(k.holders), len(k.queue))
		}
	}
	for _, c := range w.clients {
		if len(c.waiters) > 0 {
			w.object(nothingLeft, "client %d still listens for %d owners", c.id, len(c.waiters))
		}
	}
	if w.lastCall > quietSince {
		w.object(nothingLeft, "a client still called the server at %v", w.lastCall)
	}
}
