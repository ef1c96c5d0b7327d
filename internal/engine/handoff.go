package engine

import (
	"sync"
	"time"

	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// leastHandedOff is how long a lock that was handed off must still be good for. With less, the line asks.
const leastHandedOff = 500 * time.Millisecond

// offer is a place that a release may turn into a short lease, which ends when the place would have.
type offer struct {
	attempt int // that set the place's deadline
	sent    time.Time
	lasts   time.Duration
}

// HandedOff is the store's word that a release has written the owner in as the holder. The word only ever gives,
// so one that is late or repeated changes nothing.
func (ln *line) HandedOff(handOff store.HandOff) {
	ln.lane.mu.Lock()
	defer ln.lane.unlock()
	if s := ln.seat; s != nil && s.owner.Name == handOff.Owner {
		s.handOff = handOff
		ln.wake()
	}
}

// receive serves the head from a hand-off, with no round trip. It is called with no attempt on its way, and takes only
// a hand-off to the place that the last attempt set. Otherwise the line asks, and finds that it holds the lock.
func (ln *line) receive(head *waiter) bool {
	s := ln.seat
	if s == nil || s.handOff.Attempt != s.attempts || s.offer.attempt != s.attempts || head.terms != s.terms {
		return false
	}
	trusted := s.offer.lasts - watchdog.Margin(s.terms.lease.Length)
	if trusted-time.Since(s.offer.sent) < leastHandedOff {
		return false
	}
	h := ln.lane.accept(s.owner, head, store.Answer{Sent: s.offer.sent}, watchdog.Terms{Length: s.offer.lasts, Limit: trusted})
	if h == nil {
		return false
	}
	e, g, sent := ln.lane.engine, h.grant, make(chan struct{})
	g.busy = s.handOff.Busy
	e.store.Forget(s.owner)
	e.tasks.start(func() { g.extend(sync.OnceFunc(func() { close(sent) })) })
	ln.seat, head.extending = nil, sent
	ln.remove(head)
	head.serve(h)
	return true
}

// extend trades a grant's short lease for a full one, which the watchdog then renews.
func (g *grant) extend(onItsWay func()) {
	defer onItsWay()
	e, owner, sent := g.engine, g.owner.Load(), time.Now()
	failure, gone := e.store.Extend(g.deadline(), owner, g.terms.lease.Length, onItsWay)
	switch {
	case failure != nil: // the short lease runs out
	case gone != nil:
		g.expire(gone)
	case g.owner.Load() != owner:
		g.extend(onItsWay) // an Export has overtaken it, so it did not move the exporter's own deadline
	default:
		g.watch(sent, g.terms.lease)
	}
}
