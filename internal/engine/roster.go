package engine

import (
	"slices"
	"time"

	"github.com/leash/leash/internal/store"
)

type rosterState uint8

const (
	unopened rosterState = iota // the line's first attempt has yet to take the first place
	idle
	calling
)

// roster keeps the places of a line's waiters, who each have their own. It takes, renews and gives them up together,
// beside the attempts and without delaying them. The lane's mutex guards it.
type roster struct {
	line    *line
	members map[string]*waiter // by owner
	state   rosterState
	round   int // counts its calls

	joining []*waiter
	leaving []string
	renewAt time.Time
	timer   *time.Timer
}

func (r *roster) enrol(w *waiter) {
	w.seat = r.line.newSeat(w)
	r.members[w.seat.owner.Name] = w
	r.joining = append(r.joining, w)
	if r.state == unopened && r.line.lane.blocks(r.line.kind) {
		r.state = idle
	}
}

// leewayTrips is by how many round trips a caller may gain on the order of arrival.
const leewayTrips = 4

// bequeath gives the place of a head who leaves to the next waiter, if that came just after it. Under overload the head
// is always about to leave, and the store's queue would change its first waiter faster than any could hear of its turn.
func (r *roster) bequeath(head *waiter) {
	lane, s, next := r.line.lane, head.seat, head.inQueue.next.get()
	if next == nil || next.terms != head.terms || next.seat == r.line.seat ||
		next.start.Sub(s.since) > leewayTrips*lane.engine.store.RTT(lane.key) {
		return
	}
	head.seat, next.seat = next.seat, s
	r.members[s.owner.Name] = next
}

// drop leaves a seat whose attempt is on its way to settle.
func (r *roster) drop(w *waiter) {
	if delete(r.members, w.seat.owner.Name); w.seat != r.line.seat {
		r.line.vacate(w.seat)
	}
}

// spend follows a grant. If the seat's own waiter was not served, its time is up.
func (r *roster) spend(s *seat) {
	if w := r.members[s.owner.Name]; w != nil {
		r.line.remove(w)
		w.timeOut(r.line.whyTimeRanOut())
	}
}

func (r *roster) settle(a attempt) {
	if r.line.seat = nil; r.members[a.seat.owner.Name] == nil {
		r.line.vacate(a.seat)
	}
	if r.state == unopened {
		r.state = idle
	}
}

// unfinished returns the number of the call that is on its way, or else of the next.
func (r *roster) unfinished() int {
	if r.state == calling {
		return r.round
	}
	return r.round + 1
}

// stillAhead returns places that were given up, for an attempt to remove before it looks who is first.
func (r *roster) stillAhead() []string {
	return slices.Clone(r.leaving[:min(len(r.leaving), store.MostOwners)])
}

// promote follows the store, should it have another of these waiters first, as it may after losing its data.
func (r *roster) promote(first string) bool {
	w, waiters := r.members[first], &r.line.waiters
	if w == nil {
		return false
	}
	waiters.remove(&w.inQueue)
	waiters.pushFront(&w.inQueue, w)
	return true
}

// flush sends what has changed, and all places when they are due. One call at a time keeps each owner's changes in order.
func (r *roster) flush() {
	if r.state != idle {
		return
	}
	ln, e := r.line, r.line.lane.engine
	places := r.collect()
	if len(places.Joining)+len(places.Staying)+len(places.Leaving) == 0 {
		return
	}
	r.state = calling
	ln.start(func() {
		e.store.Keep(time.Now().Add(e.config.Outage), ln.lane.key, places)
		ln.lane.mu.Lock()
		r.state, r.leaving = idle, r.leaving[len(places.Leaving):]
		r.flush()
	})
}

func (r *roster) collect() store.Places {
	r.round++
	places := store.Places{Leaving: slices.Clip(r.leaving)}
	list := func(names []string, s *seat) []string {
		s.placed, s.round = true, r.round
		return append(names, s.owner.Name)
	}
	if r.renewalIsDue() {
		for w := range r.line.waiters.all() {
			if w.seat.placed {
				places.Staying = list(places.Staying, w.seat)
			}
		}
	}
	for ; len(r.joining) > 0 && len(places.Joining) < store.MostJoining; r.joining = r.joining[1:] {
		if w := r.joining[0]; w.state == waiting && !w.seat.placed {
			places.Joining = list(places.Joining, w.seat)
		}
	}
	return places
}

// renewalIsDue also keeps the timer running for as long as there are waiters.
func (r *roster) renewalIsDue() bool {
	now, heartbeat := time.Now(), r.line.lane.engine.config.Heartbeat
	switch {
	case len(r.members) == 0:
		if r.timer != nil {
			r.timer.Stop()
			r.timer = nil
		}
		return false
	case r.timer == nil:
		r.renewAt, r.timer = now.Add(heartbeat), time.AfterFunc(heartbeat, r.ring)
		return false
	case now.Before(r.renewAt):
		return false
	}
	r.renewAt = now.Add(heartbeat)
	r.timer.Reset(heartbeat)
	return true
}

func (r *roster) ring() {
	r.line.lane.mu.Lock()
	defer r.line.lane.unlock()
	r.flush()
}
