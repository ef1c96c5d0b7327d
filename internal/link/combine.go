package link

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/scripts"
)

const (
	// worthCombining is how many steps must be under way before one looks for company.
	worthCombining = 8
	// mostSteps keeps a combined script well under a millisecond.
	mostSteps = 64
	// A step whose deadline is this close to the outage timeout relies on its batch's, and needs no timer.
	deadlineSlack = 10 * time.Millisecond
)

// combiner lets the acquires and releases of one form that are ready at the same moment share a script call.
type combiner struct {
	underWay atomic.Int32
	calls    sync.Pool // of empty *Call, whose slices have grown to fit a batch

	mu   sync.Mutex
	open *batch // nil, or still taking steps
}

// batch is one combined call. Its results may be read once answered is closed.
type batch struct {
	call     *Call
	steps    int
	deadline time.Time // the latest of its steps'
	answered chan struct{}
	settled  chan struct{} // closed when no later call can overtake it

	reply   Reply
	failure *Failure
}

func (l *Link) combinerOf(script *scripts.Script) *combiner {
	c, found := l.combiners.Load(script)
	if !found {
		c, _ = l.combiners.LoadOrStore(script, &combiner{calls: sync.Pool{New: func() any { return &Call{Script: script} }}})
	}
	return c.(*combiner)
}

// Try runs call at most once, and returns no later than the deadline or the end of ctx.
// The call's slices may be reused once it has returned, and any Failure has settled.
func (l *Link) Try(ctx context.Context, deadline time.Time, call Call) (Reply, *Failure) {
	if call.Script == nil || call.Script.Combined == nil || l.config.Replicas > 0 || call.OptionalKeys == 0 { // a step that needs a side key, such as a counter, goes alone
		return l.try(ctx, deadline, call)
	}
	c := l.combinerOf(call.Script.Combined)
	defer c.underWay.Add(-1)
	if c.underWay.Add(1) < worthCombining || !l.OneServer() {
		return l.try(ctx, deadline, call)
	}
	b, i := l.join(c, deadline, call, call.Script.Step == 2)
	if b == nil {
		return l.try(ctx, deadline, call)
	}

	var timeUp <-chan time.Time
	if left := time.Until(deadline); left < l.Outage()-deadlineSlack {
		timer := time.NewTimer(left)
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-b.answered:
	case <-ctx.Done():
		return Reply{}, &Failure{Err: ctx.Err(), MayHaveRun: true, Settled: b.settled}
	case <-timeUp:
		return Reply{}, &Failure{Err: errs.ErrSilent, Retryable: true, MayHaveRun: true, Settled: b.settled}
	}
	replies, _ := b.reply.ToArray()
	switch {
	case b.failure != nil && b.failure.MayHaveRun:
		return Reply{}, &Failure{Err: b.failure.Err, Retryable: true, MayHaveRun: true, Settled: b.settled}
	case len(replies) == b.steps && !replies[i].IsString():
		return Reply{RedisMessage: replies[i]}, nil
	}
	// The step or the whole batch was refused. Alone, it hears whether it was the cause.
	reply, failure := l.try(ctx, deadline, call)
	if failure != nil && b.failure == nil {
		failure.MayHaveRun = true
	}
	return reply, failure
}

// join adds the call to the open batch, and returns its position. It returns nil if that names the key already.
func (l *Link) join(c *combiner, deadline time.Time, call Call, isRelease bool) (*batch, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.open
	if b == nil {
		b = &batch{call: c.calls.Get().(*Call), answered: make(chan struct{}), settled: make(chan struct{})}
		if !l.Go(func() { l.sendBatch(c, b) }) {
			return nil, 0
		}
		c.open = b
	}
	for i := 0; i < len(b.call.Keys); i += 2 {
		if b.call.Keys[i] == call.Keys[0] {
			return nil, 0
		}
	}
	count := strconv.Itoa(len(call.Args))
	if isRelease {
		count = "-" + count
	}
	b.call.Keys = append(b.call.Keys, call.Keys...)
	b.call.Args = append(append(b.call.Args, count), call.Args...)
	if limit := time.Now().Add(l.Outage()); deadline.After(limit) {
		deadline = limit // a patient clean-up must not keep those waiting who have no timer
	}
	if deadline.After(b.deadline) {
		b.deadline = deadline
	}
	if b.steps++; b.steps == mostSteps {
		c.open = nil
	}
	return b, b.steps - 1
}

// sendBatch lets the goroutines that are ready to run go first. It waits for no timer, and no earlier reply.
func (l *Link) sendBatch(c *combiner, b *batch) {
	runtime.Gosched()
	c.mu.Lock()
	if c.open == b {
		c.open = nil
	}
	c.mu.Unlock()
	b.reply, b.failure = l.try(context.Background(), b.deadline, *b.call)
	close(b.answered)
	if b.failure != nil && b.failure.Settled != nil {
		<-b.failure.Settled
	}
	close(b.settled)
	b.call.Keys, b.call.Args = b.call.Keys[:0], b.call.Args[:0]
	c.calls.Put(b.call)
}
