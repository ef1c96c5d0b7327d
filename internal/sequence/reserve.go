package sequence

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

const (
	// clockWindow is how far behind the clock reserve.lua reaches.
	clockWindow = 10 * time.Millisecond
	// clockPause lets IDs accrue for a client that has caught up with the clock.
	clockPause = time.Millisecond
)

// request asks for wanted IDs. Fewer will do, unless fewer than needed are left in int64.
type request struct{ wanted, needed int64 }

// grant is the answer to a request. Only a clock-bound counter grants no IDs, or sets a pause before the next request.
type grant struct {
	ids   span
	pause time.Duration
}

// reserve keeps trying through an outage. A reservation whose reply is lost becomes a gap.
func (s *sequence) reserve(p policy, r request) (granted grant, err error) {
	t := s.newTrip(s.pool.life, p)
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
	policy   policy
	ctx      context.Context
	deadline time.Time
}

func (s *sequence) newTrip(ctx context.Context, p policy) trip {
	return trip{sequence: s, policy: p, ctx: ctx, deadline: time.Now().Add(s.pool.config.Link.Outage())}
}

func (t trip) retry(attempt func() *link.Failure) error {
	if failure := t.pool.config.Link.Retry(t.ctx, t.deadline, attempt); failure != nil {
		return failure.Err
	}
	return nil
}

// reserveFrom reserves from one stripe, and creates it if that cannot repeat an ID this client knows of.
func (t trip) reserveFrom(stripe int, r request) (grant, *link.Failure) {
	for {
		granted, failure := t.reserveOnce(stripe, r)
		if granted != (grant{}) {
			return granted, nil
		}
		if failure == nil {
			continue
		}
		if rewind, rewound := errors.AsType[rewindError](failure.Err); rewound {
			failure = t.record(stripe, rewind)
		}
		return grant{}, failure
	}
}

// reserveOnce returns neither a grant nor a failure if it had to create the counter or vouch for it first.
func (t trip) reserveOnce(stripe int, r request) (grant, *link.Failure) {
	points := t.layout.lattice(t.policy.offset, stripe)
	ceiling, possible := points.ceiling(r.needed)
	if !possible {
		return grant{}, final(ErrOverflow)
	}
	width := points.width(r.wanted)
	seen := t.mark(stripe)
	highest := t.highestMark() // read second, so that it is not below seen
	sent := time.Now()
	a, failure := t.write(reserveScript, t.keys[stripe:stripe+1], seen.position.String(), decimal(t.policy.start),
		highest.position.String(), strconv.FormatBool(t.vouched.Load()), ceiling.String(), decimal(width), decimal(math.MaxInt64-width),
		decimal(points.residue), decimal(points.stride), decimal(r.wanted), strconv.FormatBool(seen.floor == noFloor), pendingField(stripe))
	switch {
	case failure != nil:
		return grant{}, failure
	case a.status == absent:
		return grant{}, t.create(stripe, seen, highest)
	case a.status == unvouched:
		return grant{}, t.vouch()
	case a.status == pending:
		return grant{}, t.clearPending(stripe)
	case a.status == behind && seen.counted() > a.position(1):
		// The counter was lost after it had counted past the clock, and a client that did not know has made it anew.
		return grant{}, final(rewindError{height: highest.position})
	case a.status == behind:
		err := fmt.Errorf("%w: its clock is %v behind the last ID", errs.ErrUnavailable, a.micros(0)-a.micros(1))
		return grant{}, &link.Failure{Err: err, Retryable: true}
	case a.status == early:
		// Over a slow link, a request sent when the ID is due would arrive after the window has passed it.
		lead := max(time.Since(sent)-clockWindow/2, 0)
		return grant{pause: max(a.micros(0)-lead, clockPause)}, nil
	case floor(a.text(0)) == noFloor:
		from := a.position(1)
		to := min(from+positionOf(width), end)
		t.raiseMark(stripe, mark{to, noFloor})
		return grant{ids: points.between(from, to)}, nil
	}
	granted := grant{ids: span{first: a.number(1), stride: points.stride, count: a.number(2)}}
	if granted.ids.count < r.wanted {
		granted.pause = clockPause / time.Duration(t.layout.stripes)
	}
	t.raiseMark(stripe, mark{positionOf(granted.ids.at(granted.ids.count-1)) + 1, clockFloor})
	return granted, nil
}

func (p position) String() string { return strconv.FormatUint(uint64(p), 10) }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
