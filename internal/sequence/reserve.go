package sequence

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

const (
	// clockWindow is how far behind the clock reserve_clock.lua reaches.
	clockWindow = 10 * time.Millisecond
	// clockPause lets IDs accrue for a client that has caught up with the clock.
	clockPause = time.Millisecond
)

// request asks for wanted IDs. Fewer will do, unless fewer than needed are left in int64.
type request struct {
	policy
	wanted, needed int64
}

// grant is the answer to a request. Only a clock-bound counter grants no IDs, or sets a pause before the next request.
type grant struct {
	ids   span
	pause time.Duration
}

// reserve keeps trying through an outage. A reservation whose reply is lost becomes a gap.
func (s *sequence) reserve(r request) (granted grant, err error) {
	t := s.newTrip(s.pool.life)
	if s.rotation != nil {
		return s.rotation.reserve(t, r)
	}
	err = t.retry(func() (failure *link.Failure) {
		granted, failure = t.reserveFrom(0, r)
		return failure
	})
	return granted, err
}

// trip is one operation's dealings with Redis. Its methods make one attempt, and are safe to repeat.
// A reservation's calls have one key each, so they work while a Cluster migrates the slot.
type trip struct {
	*sequence
	ctx      context.Context
	deadline time.Time
}

func (s *sequence) newTrip(ctx context.Context) trip {
	return trip{sequence: s, ctx: ctx, deadline: time.Now().Add(s.pool.config.Link.Outage())}
}

func (t trip) retry(attempt func() *link.Failure) error {
	if failure := t.pool.config.Link.Retry(t.ctx, t.deadline, attempt); failure != nil {
		return failure.Err
	}
	return nil
}

// reserveFrom reserves from one stripe, and creates it if that cannot repeat an ID this client knows of.
func (t trip) reserveFrom(stripe int, r request) (grant, *link.Failure) {
	if failure := t.vouch(); failure != nil {
		return grant{}, failure
	}
	reserveOnce := t.reserveCounted
	if t.layout.clock {
		reserveOnce = t.reserveClocked
	}
	for {
		mark := t.mark(stripe)
		granted, status, failure := reserveOnce(stripe, mark, r)
		if failure == nil && status == absent {
			failure = t.create(stripe, mark, r.policy)
		}
		if failure != nil || status != absent {
			return granted, failure
		}
	}
}

func (t trip) reserveCounted(stripe int, mark position, r request) (grant, status, *link.Failure) {
	points := t.layout.lattice(r.offset, stripe)
	ceiling, possible := points.ceiling(r.needed)
	if !possible {
		return grant{}, "", final(ErrOverflow)
	}
	width := points.width(r.wanted)
	answer, failure := t.write(reserveScript, t.keys[stripe:stripe+1],
		mark.String(), decimal(r.start), ceiling.String(), decimal(width), decimal(math.MaxInt64-width))
	switch {
	case failure != nil || answer.status == absent:
		return grant{}, answer.status, failure
	case answer.status == rewound:
		return grant{}, "", final(rewoundError("is at "+answer.text(0), mark))
	}
	from := answer.position(0)
	to := min(from+positionOf(width), end)
	t.raiseMark(stripe, to)
	return grant{ids: points.between(from, to)}, ok, nil
}

func (t trip) reserveClocked(stripe int, mark position, r request) (grant, status, *link.Failure) {
	points := t.layout.lattice(r.offset, stripe)
	sent := time.Now()
	answer, failure := t.write(reserveClockScript, t.keys[stripe:stripe+1],
		mark.String(), decimal(r.start), decimal(points.residue), decimal(points.stride), decimal(r.wanted))
	switch {
	case failure != nil || answer.status == absent:
		return grant{}, answer.status, failure
	case answer.status == behind:
		err := fmt.Errorf("%w: its clock is %v behind the last ID", errs.ErrUnavailable, answer.micros(0))
		return grant{}, "", &link.Failure{Err: err, Passing: true}
	case answer.status == early:
		// Over a slow link, a request sent when the ID is due would arrive after the window has passed it.
		lead := max(time.Since(sent)-clockWindow/2, 0)
		return grant{pause: max(answer.micros(0)-lead, clockPause)}, early, nil
	}
	granted := grant{ids: span{first: answer.number(0), stride: points.stride, count: answer.number(1)}}
	if granted.ids.count < r.wanted {
		granted.pause = clockPause / time.Duration(t.layout.stripes)
	}
	t.raiseMark(stripe, positionOf(granted.ids.at(granted.ids.count-1))+1)
	return granted, ok, nil
}

func rewoundError(state string, mark position) error {
	return fmt.Errorf("%w: it %s, and had reached %d; call AdvanceTo with more than every ID reserved so far",
		ErrRewound, state, mark)
}

func (p position) String() string { return strconv.FormatUint(uint64(p), 10) }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
