package store

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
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
	calls    sync.Pool // of empty *link.Call, whose slices have grown to fit a batch

	mu   sync.Mutex
	open *batch // nil, or still taking steps
}

// batch is one combined call. Its results may be read once answered is closed.
type batch struct {
	call     *link.Call
	steps    int
	deadline time.Time // the latest of its steps'
	answered chan struct{}
	settled  chan struct{} // closed when no later call can overtake it

	reply   link.Reply
	failure *link.Failure
}

func (r *Redis) combinerOf(form *Form) *combiner {
	c, found := r.combiners.Load(form)
	if !found {
		script := scripts.Combine(form.Acquire, form.Release)
		c, _ = r.combiners.LoadOrStore(form, &combiner{calls: sync.Pool{New: func() any { return &link.Call{Script: script} }}})
	}
	return c.(*combiner)
}

// try is the Link's Try for an acquire or a release, which it may combine with others.
func (r *Redis) try(ctx context.Context, deadline time.Time, form *Form, call link.Call) (link.Reply, *link.Failure) {
	if !form.Combines || r.replicaAck || call.Spare == 0 { // a step that needs a side key, such as a counter, goes alone
		return r.link.Try(ctx, deadline, call)
	}
	c := r.combinerOf(form)
	defer c.underWay.Add(-1)
	if c.underWay.Add(1) < worthCombining || !r.link.OneServer() {
		return r.link.Try(ctx, deadline, call)
	}
	b, i := r.join(c, deadline, call, call.Script == form.Release)
	if b == nil {
		return r.link.Try(ctx, deadline, call)
	}

	var timeUp <-chan time.Time
	if left := time.Until(deadline); left < r.link.Outage()-deadlineSlack {
		timer := time.NewTimer(left)
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-b.answered:
	case <-ctx.Done():
		return link.Reply{}, &link.Failure{Err: ctx.Err(), MayHaveRun: true, Settled: b.settled}
	case <-timeUp:
		return link.Reply{}, &link.Failure{Err: errs.ErrSilent, Passing: true, MayHaveRun: true, Settled: b.settled}
	}
	replies, _ := b.reply.ToArray()
	switch {
	case b.failure != nil && b.failure.MayHaveRun:
		return link.Reply{}, &link.Failure{Err: b.failure.Err, Passing: true, MayHaveRun: true, Settled: b.settled}
	case len(replies) == b.steps && !replies[i].IsString():
		return link.Reply{RedisMessage: replies[i]}, nil
	}
	// The step or the whole batch was refused. Alone, it hears whether it was the cause.
	reply, failure := r.link.Try(ctx, deadline, call)
	if failure != nil && b.failure == nil {
		failure.MayHaveRun = true
	}
	return reply, failure
}

// join adds the call to the open batch, and returns its position. It returns nil if that names the key already.
func (r *Redis) join(c *combiner, deadline time.Time, call link.Call, isRelease bool) (*batch, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.open
	if b == nil {
		b = &batch{call: c.calls.Get().(*link.Call), answered: make(chan struct{}), settled: make(chan struct{})}
		if !r.link.Go(func() { r.send(c, b) }) {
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
	if limit := time.Now().Add(r.link.Outage()); deadline.After(limit) {
		deadline = limit // a patient clean-up must not keep those waiting who have no timer
	}
	b.deadline = later(b.deadline, deadline)
	if b.steps++; b.steps == mostSteps {
		c.open = nil
	}
	return b, b.steps - 1
}

// send lets the goroutines that are ready to run go first. It waits for no timer, and no earlier reply.
func (r *Redis) send(c *combiner, b *batch) {
	runtime.Gosched()
	c.mu.Lock()
	if c.open == b {
		c.open = nil
	}
	c.mu.Unlock()
	b.reply, b.failure = r.link.Try(context.Background(), b.deadline, *b.call)
	close(b.answered)
	if b.failure != nil && b.failure.Settled != nil {
		<-b.failure.Settled
	}
	close(b.settled)
	b.call.Keys, b.call.Args = b.call.Keys[:0], b.call.Args[:0]
	c.calls.Put(b.call)
}
