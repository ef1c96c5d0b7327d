package sequence

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
)

const (
	smallestCrowd = 8
	gatherFor     = 50 * time.Microsecond // a fraction of a round trip, and too short for a timer
	gatherYields  = 1000                  // under testing/synctest, the clock stands still while a goroutine runs
)

// supply hands out the IDs of one sequence under one policy, with one fetch in flight at most.
type supply struct {
	sequence *sequence
	policy   policy

	// sequence.mu guards the rest.
	cache      cache     // empty whenever somebody waits
	waiters    []*waiter // in order of arrival
	fetching   bool
	prefetched *block // the last block that set off a fetch: each gets one try
	pace       pace
	crowd      int       // how many callers were there when the last fetch ended
	notBefore  time.Time // a clock-bound counter has nothing more until then

	advancing  int // calls of AdvanceTo under way
	used       bool
	sweptTaken int64 // the current block's count at the last sweep
	retired    bool
}

// waiter is one call that wants IDs. Its caller may read ids and err once done is closed.
type waiter struct {
	ctx     context.Context
	missing int64
	ids     []span
	room    [1]span // saves most calls an allocation
	err     error
	done    chan struct{}
	// counted is true once a fetch was sent after the call began, so that the answer is news to it.
	counted bool
}

func (w *waiter) add(ids span) {
	if ids.count > 0 {
		w.ids = append(w.ids, ids)
		w.missing -= ids.count
	}
}

func (w *waiter) gaveUp() bool { return w.ctx.Err() != nil }

// fill reports whether the cache had all that w was missing.
func (w *waiter) fill(c *cache) bool {
	for w.missing > 0 {
		ids := c.take(w.missing)
		if ids.count == 0 {
			return false
		}
		w.add(ids)
	}
	return true
}

func (s *supply) caches() bool { return s.policy.block != 1 }

// draw returns count IDs. The caller holds sequence.mu, and draw releases it.
func (s *supply) draw(ctx context.Context, count int64) ([]span, error) {
	w := &waiter{ctx: ctx, missing: count}
	w.ids = w.room[:0]
	served := w.fill(&s.cache)
	if !served {
		s.enqueue(w)
	}
	s.fetchIfNeeded()
	s.sequence.mu.Unlock()
	if served {
		return w.ids, nil
	}
	select {
	case <-w.done:
		return w.ids, w.err
	case <-ctx.Done():
		return nil, ctx.Err() // the fetch goes on for the others, and w is dropped later
	}
}

// enqueue clears out the callers that gave up before it lets the queue grow, as one fetch can last a whole outage.
func (s *supply) enqueue(w *waiter) {
	if count := len(s.waiters); count > 0 && count == cap(s.waiters) {
		// The first stays: an ErrOverflow from the fetch in flight is meant for it.
		live := slices.DeleteFunc(s.waiters[1:], (*waiter).gaveUp)
		s.waiters = s.waiters[:1+len(live)]
	}
	w.done = make(chan struct{})
	s.waiters = append(s.waiters, w)
}

func (s *supply) prefetch() {
	s.sequence.mu.Lock()
	defer s.sequence.mu.Unlock()
	s.fetchIfNeeded()
}

// fetchIfNeeded needs sequence.mu.
func (s *supply) fetchIfNeeded() {
	low := s.cache.low()
	if s.fetching || len(s.waiters) == 0 && (low == nil || low == s.prefetched) {
		return
	}
	s.prefetched = low
	if s.fetching = s.sequence.pool.spawn(s.fetch); !s.fetching {
		wake(s.dismiss(len(s.waiters), errs.ErrClosed))
	}
}

// fetch makes one reservation. It runs under the Pool's context, so no caller can cancel it.
func (s *supply) fetch() {
	pool := s.sequence.pool
	// Only a fetch writes notBefore and crowd, and this is the only one.
	if pause := time.Until(s.notBefore); pause > 0 {
		pool.sleep(pause)
	}
	s.gather()
	began := time.Now()
	ctx, request, size := s.plan(began)
	granted, err := s.sequence.reserve(s.policy, request)

	s.sequence.mu.Lock()
	if pool.closed() {
		err = errs.ErrClosed
	}
	var finished []*waiter
	if err == nil {
		s.pace = pace{size: size, fetched: began}
		s.notBefore = time.Now().Add(granted.pause)
		finished = s.deliver(granted.ids.atLeast(s.sequence.least))
	} else {
		finished = s.fail(err)
	}
	s.fetching, s.crowd = false, len(finished)+len(s.waiters)
	s.fetchIfNeeded()
	s.sequence.mu.Unlock()

	// The supply no longer depends on this goroutine, so the observer may draw IDs itself.
	defer wake(finished)
	if errors.Is(err, errs.ErrClosed) || err == nil && granted.ids.count == 0 {
		return
	}
	err = errs.Wrap("reserve", s.sequence.name, err)
	if err != nil && len(finished) == 0 && !errors.Is(err, ErrOverflow) && !errs.IsOutage(err) {
		pool.config.Log.Warn("fetching a block of IDs failed", zap.Error(err))
	}
	if pool.config.Observer != nil {
		pool.config.Observer.Report(context.WithoutCancel(ctx), event.Reserve, "sequence", s.sequence.name, began, err)
	}
}

// gather gives the callers that were just served a moment to call again. Without it, busy callers
// of Block(1) split into two groups that take turns, and each round trip serves only half of them.
func (s *supply) gather() {
	if s.caches() || s.crowd < smallestCrowd {
		return
	}
	began := time.Now()
	for range gatherYields {
		s.sequence.mu.Lock()
		waiting := len(s.waiters)
		s.sequence.mu.Unlock()
		if waiting >= s.crowd || time.Since(began) >= gatherFor {
			return
		}
		runtime.Gosched()
	}
}

// plan returns what to ask Redis for, the block size behind that, and a context for the observer.
func (s *supply) plan(now time.Time) (context.Context, request, int64) {
	s.sequence.mu.Lock()
	defer s.sequence.mu.Unlock()
	s.waiters = slices.DeleteFunc(s.waiters, (*waiter).gaveUp)
	size := s.policy.block
	if size == 0 {
		size = s.pace.next(now)
	}
	if len(s.waiters) == 0 {
		return context.Background(), request{wanted: size, needed: 1}, size
	}
	var demand int64
	for _, w := range s.waiters {
		w.counted = true
		demand += w.missing
	}
	first := s.waiters[0]
	return first.ctx, request{wanted: min(max(size, demand), maxIDs), needed: first.missing}, size
}

// deliver shares out new IDs, and returns the waiters that now have all they asked for.
func (s *supply) deliver(ids span) []*waiter {
	served := 0
	if s.caches() {
		s.cache.put(ids)
		for served < len(s.waiters) && s.waiters[served].fill(&s.cache) {
			served++
		}
		return s.dismiss(served, nil)
	}
	// A call that began after the fetch was sent must not get its IDs: by then
	// another client may have handed out a greater one. What is left over is a gap.
	for ; served < len(s.waiters) && s.waiters[served].counted; served++ {
		w := s.waiters[served]
		share := ids.slice(0, w.missing)
		ids = ids.slice(share.count, ids.count)
		if w.add(share); w.missing > 0 {
			break
		}
	}
	return s.dismiss(served, nil)
}

// fail returns the waiters that err speaks for. The others get a fetch of their own:
// one that arrived after AdvanceTo must not hear of the rewind that it mended.
func (s *supply) fail(err error) []*waiter {
	if errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) {
		return s.dismiss(len(s.waiters), err)
	}
	if disowned(err) {
		s.sequence.dropCached()
	}
	counted := 0
	for counted < len(s.waiters) && s.waiters[counted].counted {
		counted++
	}
	if counted == 0 || !errors.Is(err, ErrOverflow) {
		return s.dismiss(counted, err)
	}
	// Only the first asked for too many. What it had gathered is left for more modest calls.
	greedy := s.dismiss(1, err)
	if s.caches() {
		for _, ids := range greedy[0].ids {
			s.cache.put(ids.atLeast(s.sequence.least))
		}
	}
	return append(greedy, s.deliver(span{})...)
}

// dismiss takes the first count waiters off the queue.
func (s *supply) dismiss(count int, err error) []*waiter {
	leaving := slices.Clone(s.waiters[:count])
	s.waiters = slices.Delete(s.waiters, 0, count)
	for _, w := range leaving {
		w.err = err
	}
	return leaving
}

func wake(waiters []*waiter) {
	for _, w := range waiters {
		close(w.done)
	}
}

// retireIfIdle needs sequence.mu. The fast path leaves no trace but the block's count, so that is what it compares.
func (s *supply) retireIfIdle() bool {
	var taken int64
	if current := s.cache.current.Load(); current != nil {
		taken = current.taken.Load()
	}
	s.retired = !s.used && !s.fetching && s.advancing == 0 && taken == s.sweptTaken
	s.used, s.sweptTaken = false, taken
	if s.retired {
		s.cache.drop()
	}
	return s.retired
}
