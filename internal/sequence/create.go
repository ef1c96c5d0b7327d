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

// mode says what advance.lua may do besides raising a counter.
type mode string

const (
	raiseOnly mode = "raise"
	mayCreate mode = "create"
	mayAdopt  mode = "adopt"
)

// advance raises a stripe to least, of which the user chose asked. It returns where the stripe then stands.
func (t trip) advance(stripe int, least position, asked int64, m mode) (position, status, *link.Failure) {
	clockCheck := ""
	if t.layout.clock {
		clockCheck = decimal(asked)
	}
	keys := []string{t.keys[stripe]}
	if m == mayAdopt && !t.layout.plain() {
		keys = append(keys, scratchKey(keys[0]))
	}
	a, failure := t.write(advanceScript, keys, least.String(), string(m), clockCheck)
	if failure != nil || a.status != ok {
		return 0, a.status, failure
	}
	t.raiseMark(stripe, a.position(0))
	return a.position(0), ok, nil
}

// create makes a stripe that was found absent when the client's mark for it was mark.
func (t trip) create(stripe int, mark position, p policy) *link.Failure {
	lost := mark > 0 && !t.layout.clock
	switch {
	case p.mustExist && lost:
		return final(fmt.Errorf("%w: %w", ErrMissing, rewoundError("is gone", mark)))
	case p.mustExist:
		return final(t.whyMissing(stripe))
	case lost:
		return final(rewoundError("is gone", mark))
	}
	from, failure := t.claim(p)
	if failure != nil || t.rotation == nil {
		return failure
	}
	if stripe != 0 {
		if _, _, failure = t.advance(stripe, from, 0, mayCreate); failure != nil {
			return failure
		}
	}
	// A stripe that exists can be used while the first one's master is down, so make them all now.
	// One that fails is made when its turn comes.
	t.deadline = time.Now().Add(patience / 2)
	_ = t.eachLaterStripe(func(other int) error {
		if other != stripe && t.mark(other) == 0 { // else it may be gone, which its turn must find out
			_, _, _ = t.advance(other, from, 0, mayCreate)
		}
		return nil
	})
	return nil
}

// whyMissing looks at the sequence's own key, because a later stripe is also absent when the name is defined otherwise.
func (t trip) whyMissing(stripe int) error {
	if stripe != 0 {
		found, failure := t.inspect(t.keys[0])
		if failure == nil && found.status != absent && (found.status != defined || found.text(0) != t.definition) {
			return t.mismatch(found)
		}
	}
	return fmt.Errorf("%w: AdvanceTo creates it", ErrMissing)
}

// claim makes sure that the sequence's own key has its definition, and returns where that counter stands.
// New stripes start there, above whatever Start, AdvanceTo or an adopted counter has ruled out.
func (t trip) claim(p policy) (position, *link.Failure) {
	own, highest := t.mark(0), t.highestMark()
	if highest == 0 || t.layout.clock {
		if failure := t.markPlain(); failure != nil {
			return 0, failure
		}
		from, _, failure := t.advance(0, max(positionOf(p.start), highest), p.start, mayCreate)
		if failure == nil {
			failure = t.markPlain() // Redis may have lost its data between the two calls
		}
		return from, failure
	}
	// The client has seen the sequence, so its key must still be there.
	from, found, failure := t.advance(0, 0, 0, raiseOnly)
	switch {
	case failure != nil:
	case found == absent:
		failure = final(rewoundError("is gone", highest))
	case from < own:
		failure = final(rewoundError("is at "+from.String(), own))
	}
	return from, failure
}

// advanceTo raises every stripe to least, and past all that this client has reserved.
func (s *sequence) advanceTo(ctx context.Context, least int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.pool.life, cancel)()

	t := s.newTrip(ctx)
	var from position
	err := t.retry(func() (failure *link.Failure) {
		from, failure = t.advanceOwnKey(least)
		return failure
	})
	if err == nil {
		err = t.eachLaterStripe(func(stripe int) error {
			return t.retry(func() *link.Failure {
				_, _, failure := t.advance(stripe, from, 0, mayCreate)
				return failure
			})
		})
	}
	if errors.Is(err, context.Canceled) && s.pool.closed() {
		return errs.ErrClosed
	}
	return err
}

func (t trip) advanceOwnKey(least int64) (position, *link.Failure) {
	found, unmarked, failure := t.survey()
	m := mayCreate
	switch {
	case failure != nil:
	case unmarked:
		m = mayAdopt
	case found.status == absent:
		failure = t.markPlain()
	}
	if failure != nil {
		return 0, failure
	}
	from, _, failure := t.advance(0, max(positionOf(least), t.highestMark()), least, m)
	if failure == nil && unmarked {
		failure = t.markPlain() // only now does the counter hold the next ID
	}
	return from, failure
}

// eachLaterStripe runs work for all stripes but the first, side by side, and returns one of the errors.
func (s *sequence) eachLaterStripe(work func(stripe int) error) error {
	failures := make([]error, len(s.keys))
	var all sync.WaitGroup
	for stripe := 1; stripe < len(s.keys); stripe++ {
		all.Go(func() { failures[stripe] = work(stripe) })
	}
	all.Wait()
	return cmp.Or(failures...)
}
