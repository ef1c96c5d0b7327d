package history

import (
	"context"
	"fmt"

	"github.com/leash/leash/election"
)

const officeName = "office"

// tenure is a leader, and when its context was certainly live.
type tenure struct {
	election.Leader
	live span
}

// sighting is whom a watcher named, and when it can have looked.
type sighting struct {
	election.Leader
	call span
}

// standForElection may hold several offices in one Run, if it loses the first.
func (w *worker) standForElection(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.dice.between(lease/10, 4*lease))
	defer cancel()
	id, called := fmt.Sprint(w.process.name, ", run ", w.families.Add(1)), w.record.now()
	w.succeeded("election", w.process.client().GetElection(officeName).Run(ctx, id, func(ctx context.Context) error {
		c, seen := w.attend(ctx, officeName, "leader")
		if seen {
			add(w.record, &w.record.tenures, tenure{election.Leader{ID: id, Term: c.token}, c.live})
			add(w.record, &w.record.draws, draw{"the terms", id, c.token, span{called, c.live.from}, true, true})
		}
		called = w.record.now()
		return nil
	}))
}

// watchElection starts afresh now and then, as its first look must be true too.
func (w *worker) watchElection(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.dice.between(0, 2*lease))
	defer cancel()
	called := w.record.now()
	for leader, err := range w.process.client().GetElection(officeName).Watch(ctx) {
		if w.succeeded("watch", err) {
			add(w.record, &w.record.sightings, sighting{leader, w.record.since(called)})
		}
		called = w.record.now()
	}
}

// contradicts reports whether a watcher cannot have seen this, given the tenure.
func (s sighting) contradicts(t tenure) bool {
	switch {
	case s.Term == t.Term:
		return s.ID != t.ID
	case s.call.from <= t.live.from:
		return false
	}
	return s.call.to < t.live.to || s.Term != 0 && s.Term < t.Term
}

func (r *record) checkSightings() (found []violation) {
	for _, s := range r.sightings {
		for _, t := range r.tenures {
			if s.contradicts(t) && !r.harmedBy(s.call.to, losesUnwaited) {
				found = append(found, violation{trueLeader, fmt.Sprintf("a watcher saw %v at %v, but %v led during %v", s.Leader, s.call, t.Leader, t.live)})
			}
		}
	}
	return found
}
