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
	"github.com/leash/leash/internal/task"
)

const (
	// lingerFrom is the least number of callers for whom a fetch lingers.
	lingerFrom = 8
	// lingerFor is a fraction of a round trip, and too short for a timer.
	lingerFor = 50 * time.Microsecond
	// lingerYields ends the wait under testing/synctest, whose clock stands still while a goroutine runs.
	lingerYields = 1000
)

// allocator hands out the IDs of one sequence under one policy.
type allocator struct {
	sequence *sequence
	policy   policy

	// sequence.mu guards the rest.

	// cache is empty whenever somebody waits, so a new caller passes no waiter. It is always empty with Block(1).
	cache cache
	// waiters is in order of arrival. While it is not empty, a fetch is running.
	waiters []*waiter
	// fetching is true while a fetch runs. There is one at most, so it may read what only fetches write without the lock.
	fetching bool
	// prefetched is the last block that set off a fetch. Each block does so once, even if that fetch fails.
	prefetched *block

	// Only a fetch writes these.
	sizer     blockSizer
	callers   int       // callers is how many were served or still waiting when the last fetch ended.
	notBefore time.Time // notBefore is when a clock-bound counter will have more IDs.

	// The sweeper decides by these.
	advancing  int   // advancing counts the calls of AdvanceTo under way, which keep the sequence in the Pool.
	used       bool  // used is true if a caller has locked the allocator since the last sweep.
	sweptTaken int64 // sweptTaken is the current block's taken at the last sweep.
	retired    bool  // retired is true once the sequence has dropped the allocator, which then caches and fetches nothing.
}

// waiter is one call that wants IDs. sequence.mu guards it while it is queued. Its caller may read ids and err once done is closed.
type waiter struct {
	ctx     context.Context
	missing int64   // missing plus the IDs in ids is what the call asked for.
	ids     []span  // ids has no empty span.
	inline  [1]span // inline backs ids at first, which saves most calls an allocation.
	err     error
	done    chan struct{} // done is closed once, after the waiter has left the queue.
	// requested is true once a fetch was sent after the call began, so that its answer is not older than the call.
	// The waiters that have it come first in the queue.
	requested bool
}

func (w *waiter) gaveUp() bool { return w.ctx.Err() != nil }

// fill reports whether the cache had all that w was missing.
func (w *waiter) fill(c *cache) bool {
	for w.missing > 0 {
		ids := c.take(w.missing)
		if ids.count == 0 {
			return false
		}
		w.ids = append(w.ids, ids)
		w.missing -= ids.count
	}
	return true
}

func (a *allocator) caches() bool { return a.policy.block != 1 }

// draw returns count IDs. The caller holds sequence.mu, and draw releases it.
func (a *allocator) draw(ctx context.Context, count int64) ([]span, error) {
	w := &waiter{ctx: ctx, missing: count}
	w.ids = w.inline[:0]
	served := w.fill(&a.cache)
	if !served {
		a.enqueue(w)
	}
	a.fetchIfNeeded()
	a.sequence.mu.Unlock()
	if served {
		return w.ids, nil
	}
	select {
	case <-w.done:
		return w.ids, w.err
	case <-ctx.Done():
		// A fetch may be serving w at this moment. The context wins, and w's IDs become a gap, as nobody else gets them.
		// Otherwise the fetch goes on for the others, and w is dropped from the queue later.
		return nil, ctx.Err()
	}
}

// enqueue clears out the callers that gave up before it lets the queue grow, as one fetch can last a whole outage.
func (a *allocator) enqueue(w *waiter) {
	if count := len(a.waiters); count > 0 && count == cap(a.waiters) {
		// The first stays: an ErrOverflow from the fetch in flight is meant for it.
		live := slices.DeleteFunc(a.waiters[1:], (*waiter).gaveUp)
		a.waiters = a.waiters[:1+len(live)]
	}
	w.done = make(chan struct{})
	a.waiters = append(a.waiters, w)
}

func (a *allocator) prefetch() {
	a.sequence.mu.Lock()
	defer a.sequence.mu.Unlock()
	a.fetchIfNeeded()
}

// fetchIfNeeded starts a fetch if somebody waits or the cache runs low. The caller holds sequence.mu.
func (a *allocator) fetchIfNeeded() {
	low := a.cache.low()
	if a.fetching || len(a.waiters) == 0 && (low == nil || low == a.prefetched) {
		return
	}
	a.prefetched = low
	a.fetching = a.sequence.pool.tasks.Go(a.fetch)
	if !a.fetching {
		wake(a.dequeue(len(a.waiters), errs.ErrClosed))
	}
}

// fetch makes one reservation. It runs under the Pool's context, so no caller can cancel it.
func (a *allocator) fetch() {
	pool := a.sequence.pool
	if pause := time.Until(a.notBefore); pause > 0 {
		task.Sleep(pool.ctx, pause)
	}
	a.linger()
	began := time.Now()
	ctx, request, size := a.plan(began)
	reserved, err := a.sequence.reserve(a.policy, request)

	a.sequence.mu.Lock()
	if pool.closed() {
		err = errs.ErrClosed
	}
	var finished []*waiter
	if err == nil {
		a.sizer = blockSizer{size: size, fetched: began}
		a.notBefore = time.Now().Add(reserved.pause)
		// An AdvanceTo may have ended while the reservation was in flight. It wins: the IDs below its promise become a gap.
		finished = a.deliver(reserved.ids.atLeast(a.sequence.least))
	} else {
		finished = a.fail(err)
	}
	a.fetching, a.callers = false, len(finished)+len(a.waiters)
	a.fetchIfNeeded()
	a.sequence.mu.Unlock()

	// The allocator no longer depends on this goroutine, so the observer may draw IDs itself.
	defer wake(finished)
	if errors.Is(err, errs.ErrClosed) || err == nil && reserved.ids.count == 0 {
		return
	}
	err = errs.Wrap("reserve", a.sequence.name, err)
	if err != nil && len(finished) == 0 && !errors.Is(err, ErrOverflow) && !errs.IsOutage(err) {
		pool.config.Log.Warn("fetching a block of IDs failed", zap.Error(err))
	}
	if pool.config.Observer != nil {
		pool.config.Observer.Report(context.WithoutCancel(ctx), event.Reserve, "sequence", a.sequence.name, began, err)
	}
}

// linger gives the callers that were just served a moment to call again. Without it, busy callers
// of Block(1) split into two groups that alternate, and each round trip serves only half of them.
func (a *allocator) linger() {
	if a.caches() || a.callers < lingerFrom {
		return
	}
	began := time.Now()
	for range lingerYields {
		a.sequence.mu.Lock()
		waiting := len(a.waiters)
		a.sequence.mu.Unlock()
		if waiting >= a.callers || time.Since(began) >= lingerFor {
			return
		}
		runtime.Gosched()
	}
}

// plan returns what to ask Redis for, the block size behind that, and a context for the observer.
func (a *allocator) plan(now time.Time) (context.Context, request, int64) {
	a.sequence.mu.Lock()
	defer a.sequence.mu.Unlock()
	a.waiters = slices.DeleteFunc(a.waiters, (*waiter).gaveUp)
	size := a.policy.block
	if size == 0 {
		size = a.sizer.next(now)
	}
	if len(a.waiters) == 0 {
		return context.Background(), request{wanted: size, needed: 1}, size
	}
	var demand int64
	for _, w := range a.waiters {
		w.requested = true
		demand += w.missing
	}
	first := a.waiters[0]
	return first.ctx, request{wanted: min(max(size, demand), maxIDs), needed: first.missing}, size
}

// deliver shares out new IDs, and returns the waiters that now have all they asked for.
//
// With Block(1), a call that began after the fetch was sent must not get its IDs: by then another client may have
// handed out a greater one. So they go into a cache that no later call can reach, and what is left of them is a gap.
func (a *allocator) deliver(ids span) []*waiter {
	from, eligible := &a.cache, len(a.waiters)
	if !a.caches() {
		from, eligible = new(cache), a.countRequested()
	}
	from.put(ids)
	served := 0
	for ; served < eligible; served++ {
		filled := a.waiters[served].fill(from)
		if !filled {
			break
		}
	}
	return a.dequeue(served, nil)
}

// countRequested returns how many waiters at the head of the queue were there when the last fetch was sent.
func (a *allocator) countRequested() (count int) {
	for count < len(a.waiters) && a.waiters[count].requested {
		count++
	}
	return count
}

// fail returns the waiters that err speaks for. The others get a fetch of their own:
// one that arrived after AdvanceTo must not hear of the rewind that it mended.
func (a *allocator) fail(err error) []*waiter {
	if errors.Is(err, errs.ErrUnavailable) || errors.Is(err, errs.ErrClosed) {
		return a.dequeue(len(a.waiters), err)
	}
	if invalidatesCache(err) {
		a.sequence.dropCached()
	}
	requested := a.countRequested()
	if requested == 0 || !errors.Is(err, ErrOverflow) {
		return a.dequeue(requested, err)
	}
	// Only the first asked for too many. What it had got so far is left for more modest calls.
	refused := a.dequeue(1, err)
	if a.caches() {
		for _, ids := range refused[0].ids {
			a.cache.put(ids.atLeast(a.sequence.least))
		}
	}
	return append(refused, a.deliver(span{})...)
}

// dequeue takes the first count waiters off the queue.
func (a *allocator) dequeue(count int, err error) []*waiter {
	leaving := slices.Clone(a.waiters[:count])
	a.waiters = slices.Delete(a.waiters, 0, count)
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
// A caller on that path may take an ID just after the comparison. It keeps the ID, and its next call finds a new allocator.
func (a *allocator) retireIfIdle() {
	var taken int64
	if current := a.cache.current.Load(); current != nil {
		taken = current.taken.Load()
	}
	a.retired = !a.used && !a.fetching && a.advancing == 0 && taken == a.sweptTaken
	a.used, a.sweptTaken = false, taken
	if a.retired {
		a.cache.drop()
	}
}
