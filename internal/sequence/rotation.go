package sequence

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/task"
)

const (
	// patience is how long a stripe may stay silent before another is asked as well.
	patience = 150 * time.Millisecond
	// restAfterSilence spaces out the waits for a stripe that answers probes but is slow to reserve.
	restAfterSilence = time.Second
)

var errSilent = fmt.Errorf("%w: no answer in time", errs.ErrUnavailable)

// rotation takes blocks from the stripes in turn. A stripe in doubt is left out until
// it answers a probe, which no caller waits for while another stripe works.
type rotation struct {
	sequence *sequence

	mu        sync.Mutex
	turn      int
	stripes   []health
	recovered chan struct{} // closed and replaced when a probe is answered
}

type health struct {
	doubted   bool
	probing   bool
	failures  int // since the last reservation
	restUntil time.Time
}

type stripeAnswer struct {
	stripe  int
	granted grant
	failure *link.Failure
}

func newRotation(s *sequence) *rotation {
	return &rotation{
		sequence:  s,
		turn:      rand.IntN(len(s.keys)), //nolint:gosec // spreads short-lived clients
		stripes:   make([]health, len(s.keys)),
		recovered: make(chan struct{}),
	}
}

// reserve returns the first grant that any stripe makes. A later one becomes a gap.
func (r *rotation) reserve(t trip, req request) (grant, error) {
	// Connecting is no stripe's fault.
	if err := t.pool.config.Link.Ready(t.ctx); err != nil {
		return grant{}, err
	}
	answers := make(chan stripeAnswer, len(r.stripes))
	asked := make([]bool, len(r.stripes)) // and not worth asking again
	spent, err := 0, errSilent
	for round := 0; time.Now().Before(t.deadline); round++ {
		stripe, recovered := r.pick(asked)
		wait := task.Backoff(round)
		if recovered == nil {
			asked[stripe], wait = true, patience
			t.pool.spawn(func() {
				granted, failure := t.reserveFrom(stripe, req)
				answers <- stripeAnswer{stripe, granted, failure}
			})
		}
		select {
		case a := <-answers:
			if a.failure == nil {
				r.answered(a.stripe, a.granted.ids.count > 0)
				return a.granted, nil
			}
			switch err = a.failure.Err; {
			case a.failure.Retryable:
				asked[a.stripe] = false
				r.doubt(a.stripe, 0, err)
			case errors.Is(err, errs.ErrNotReplicated), errors.Is(err, ErrOverflow):
				if spent++; spent == len(asked) {
					return grant{}, err
				}
			default:
				r.answered(a.stripe, false)
				return grant{}, err
			}
		case <-time.After(min(wait, time.Until(t.deadline))):
			if recovered == nil {
				r.doubt(stripe, restAfterSilence, errSilent)
			}
		case <-recovered:
		case <-t.ctx.Done():
			return grant{}, errs.ErrClosed
		}
	}
	return grant{}, err
}

// pick returns the next stripe to ask or, if there is none, a channel to wait on. It starts the probes that are due.
func (r *rotation) pick(asked []bool) (int, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for stripe := range r.stripes {
		if h := &r.stripes[stripe]; h.doubted && !h.probing && !time.Now().Before(h.restUntil) {
			h.probing = r.sequence.pool.spawn(func() { r.probe(stripe) })
		}
	}
	for i := range r.stripes {
		if stripe := (r.turn + i) % len(r.stripes); !asked[stripe] && !r.stripes[stripe].doubted {
			return stripe, nil
		}
	}
	return 0, r.recovered
}

// answered moves the turn on only after a grant. A stripe that went back thus stops
// the whole sequence until AdvanceTo, and one whose next ID is not yet due is asked again.
func (r *rotation) answered(stripe int, granted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stripes[stripe] = health{probing: r.stripes[stripe].probing}
	if r.turn = stripe; granted {
		r.turn++
	}
}

func (r *rotation) doubt(stripe int, rest time.Duration, cause error) {
	r.mu.Lock()
	h := &r.stripes[stripe]
	news := h.failures == 0
	h.failures++
	h.doubted, h.restUntil = true, time.Now().Add(max(rest, task.Backoff(h.failures)))
	if news {
		// Others may share its master. Probing them all at once costs callers one wait, not one for each.
		for other := range r.stripes {
			r.stripes[other].doubted = true
		}
	}
	r.mu.Unlock()
	if news {
		r.sequence.pool.config.Log.Warn("skipping a stripe of a sequence until it answers",
			zap.String("name", r.sequence.name), zap.Int("stripe", stripe), zap.Error(cause))
	}
}

func (r *rotation) probe(stripe int) {
	t := r.sequence.newTrip(r.sequence.pool.life, policy{})
	_, failure := t.inspect(t.keys[stripe])

	r.mu.Lock()
	defer r.mu.Unlock()
	h := &r.stripes[stripe]
	h.probing = false
	if failure != nil && failure.Retryable {
		h.failures++
		h.restUntil = time.Now().Add(task.Backoff(h.failures))
		return
	}
	h.doubted = false // after a lasting failure too: the next reservation reports it
	close(r.recovered)
	r.recovered = make(chan struct{})
}
