package sequence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

// mode says what advance.lua does to a counter that exists.
type mode string

const (
	createOnly mode = "create"
	mayRaise   mode = "raise"
	mayAdopt   mode = "adopt"
)

// advance brings a stripe to at least to.position, of which asked must not lie beyond the clock if the stripe follows it.
// An absent stripe is created with to.floor, unless that is anyFloor. advance returns where the stripe then stands,
// or the zero mark if it stays absent.
func (t trip) advance(stripe int, m mode, to mark, asked position) (mark, *link.Failure) {
	keys := []string{t.keys[stripe]}
	if m == mayAdopt && t.definitions[to.floor] != "" {
		keys = append(keys, scratchKey(keys[0]))
	}
	tooSparse := to.floor == clockFloor && !t.layout.fitsClock()
	if tooSparse {
		to.floor = anyFloor
	}
	a, failure := t.write(advanceScript, keys, string(m), string(to.floor), to.position.String(), asked.String(), t.pendingFields(stripe))
	switch {
	case a.status == absent && tooSparse:
		return mark{}, final(errTooSparse)
	case failure != nil || a.status == absent:
		return mark{}, failure
	}
	found := mark{a.position(1), floor(a.text(0))}
	t.raiseMark(stripe, found)
	return found, nil
}

// create makes a stripe that a request found absent. seen is the client's mark for that stripe, and highest its
// highest mark, both from before that request.
func (t trip) create(stripe int, seen, highest mark) *link.Failure {
	first, failure := t.claim(stripe, highest)
	if failure != nil || t.rotation == nil {
		return failure
	}
	if stripe != 0 {
		failure = t.createLater(stripe, first, seen, highest)
		if failure == nil {
			failure = t.clearPending(stripe)
		}
		if failure != nil {
			return failure
		}
	}
	// A stripe that exists can be used while the first one's master is down, so make them all now.
	// One that fails is made when its turn comes.
	brief := t
	brief.deadline = time.Now().Add(patience / 2)
	_ = t.eachStripe(1, func(other int) error {
		if other == stripe || t.mark(other) != (mark{}) { // it may be gone, which its turn must find out
			return nil
		}
		failure := brief.createLater(other, first, mark{}, highest)
		if failure == nil {
			_ = t.clearPending(other)
		}
		return nil
	})
	return nil
}

// createLater creates a stripe other than the first, which stands at first.
func (t trip) createLater(stripe int, first, seen, highest mark) *link.Failure {
	lost, failure := t.lostIfAbsent(stripe, first)
	if failure != nil {
		return failure
	}
	if lost && seen == (mark{}) {
		seen = mark{max(first.position, highest.counted()), noFloor}
		highest.position = max(highest.position, first.position)
	}
	_, failure = t.establish(stripe, first, seen, highest)
	return failure
}

// raiseLater brings a stripe other than the first to where that one stands.
func (t trip) raiseLater(stripe int, first mark) *link.Failure {
	lost, failure := t.lostIfAbsent(stripe, first)
	if failure != nil {
		return failure
	}
	to := first
	if lost {
		to.floor = clockFloor
	}
	_, failure = t.advance(stripe, mayRaise, to, first.counted())
	if failure != nil {
		return failure
	}
	return t.clearPending(stripe)
}

// claim makes sure that the sequence's own key has its definition, and returns where that counter stands. New stripes
// take its floor, so racing creators agree. They start there, above whatever AdvanceTo or an adopted counter has ruled out.
func (t trip) claim(missing int, highest mark) (first mark, failure *link.Failure) {
	own := t.mark(0)
	if missing != 0 {
		first, failure = t.advance(0, createOnly, mark{}, 0)
	}
	if failure == nil && first == (mark{}) {
		// This key is made before any other stripe, so a mark on any of them means that it was lost.
		first, failure = t.establish(0, mark{positionOf(t.policy.start), t.policy.newFloor()}, highest, highest)
	}
	if failure == nil && first.floor == noFloor && first.position < own.position {
		failure = final(rewindError{value: first.position, height: max(own.position, highest.position)})
	}
	return first, failure
}

// establish creates an absent stripe. If the client has never seen it, it starts as fresh says.
// Otherwise it was lost, and only the clock can replace it without repeating an ID.
func (t trip) establish(stripe int, fresh, seen, highest mark) (mark, *link.Failure) {
	gone := final(rewindError{height: highest.position})
	from, asked := fresh, positionOf(t.policy.start)
	switch {
	case seen.floor == noFloor && t.policy.floor == noFloor && fresh.floor == noFloor:
		return mark{}, gone
	case t.policy.mustExist:
		return mark{}, final(fmt.Errorf("%w: AdvanceTo creates it", ErrMissing))
	case seen.floor == noFloor:
		from, asked = mark{seen.position, clockFloor}, seen.position
	case seen.floor == clockFloor:
		from = seen
	}
	failure := t.markPlain(from.floor)
	if failure != nil {
		return mark{}, failure
	}
	found, failure := t.advance(stripe, createOnly, from, asked)
	switch {
	case failure == nil:
		failure = t.markPlain(from.floor) // Redis may have lost its data between the two calls
	case seen.floor == noFloor && (errors.Is(failure.Err, errBeyondClock) || errors.Is(failure.Err, errTooSparse)):
		failure = gone
	}
	return found, failure
}

// advanceTo raises every stripe to least, and past all that this client has reserved.
func (s *sequence) advanceTo(ctx context.Context, p policy, least int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.pool.life, cancel)()

	t := s.newTrip(ctx, p)
	var first mark
	err := t.retry(func() (failure *link.Failure) {
		first, failure = t.advanceOwnKey(positionOf(least))
		return failure
	})
	if err == nil {
		err = t.eachStripe(1, func(stripe int) error {
			return t.retry(func() *link.Failure { return t.raiseLater(stripe, first) })
		})
	}
	if errors.Is(err, context.Canceled) && s.pool.closed() {
		return errs.ErrClosed
	}
	return err
}

func (t trip) advanceOwnKey(least position) (mark, *link.Failure) {
	found, unmarked, failure := t.survey()
	highest := t.highestMark()
	m, to := mayRaise, mark{max(least, highest.position), t.policy.newFloor()}
	switch {
	case failure != nil:
	case unmarked:
		m, to.floor = mayAdopt, cmp.Or(t.policy.floor, noFloor)
	case found.plain() && found.recordsRewind():
		failure = t.markPlain(noFloor) // the markers may have been lost with the counter
	case highest.floor == clockFloor:
		to.floor = clockFloor
	case found.status == absent:
		failure = t.markPlain(to.floor)
	}
	if failure != nil {
		return mark{}, failure
	}
	first, failure := t.advance(0, m, to, max(least, highest.counted()))
	if failure == nil && unmarked {
		failure = t.markPlain(first.floor) // only now does the counter hold the next ID
	}
	return first, failure
}

// eachStripe runs work for the stripes from first on, side by side, and returns one of the errors.
func (s *sequence) eachStripe(first int, work func(stripe int) error) error {
	failures := make([]error, len(s.keys))
	var all sync.WaitGroup
	for stripe := first; stripe < len(s.keys); stripe++ {
		all.Go(func() { failures[stripe] = work(stripe) })
	}
	all.Wait()
	return cmp.Or(failures...)
}
