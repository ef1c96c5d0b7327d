package link

import (
	"context"
	"errors"
	"time"

	"github.com/leash/leash/internal/errs"
)

// busyCalls is how many calls must be in flight before it pays to wait for others, to share a script call or a write.
const busyCalls = 8

// maxRedirections bounds how often a Cluster may send one call on to another node.
const maxRedirections = 5

// Try runs call at most once. The exception is a step that fails inside a combined call, so steps must be safe to run twice.
// It returns no more than deadlineSlack after the deadline, and no more than directPatience after the end of ctx.
// The call's slices may be reused once it has returned, and any Failure has settled.
func (l *Link) Try(ctx context.Context, deadline time.Time, call Call) (Reply, *Failure) {
	if err := ctx.Err(); err != nil {
		return Reply{}, &Failure{Err: err}
	}
	if l.life.Err() != nil {
		return Reply{}, &Failure{Err: errs.ErrClosed}
	}
	if failure := l.Connect(ctx, deadline); failure != nil {
		return Reply{}, failure
	}
	inFlight := l.inFlight.Add(1)
	defer l.inFlight.Add(-1)

	call.Replicated = call.Replicated && l.config.Replicas > 0
	r := request{call: call}
	switch {
	case inFlight == 1 && call.Repeatable && l.mayGoDirect():
		r.route = routeDirect
	case inFlight >= busyCalls && call.isStep() && l.oneServer():
		r.route = routeCombined
	}
	for {
		sentThrough := l.session.Load()
		l.send(ctx, deadline, &r)
		if r.err == nil {
			l.noteService(call.key())
			return r.reply, nil
		}
		if crossSlot(r.err) {
			l.keyspace.reach.Store(reachSplit)
		}
		again := l.amend(ctx, deadline, sentThrough, &r)
		if !again {
			return Reply{}, l.fail(ctx, &r)
		}
	}
}

// amend changes a request that was refused for the way in which it was sent, and reports whether to send it again.
// Each change is made once at most, or a bounded number of times, so the sending ends.
func (l *Link) amend(ctx context.Context, deadline time.Time, sentThrough *session, r *request) bool {
	call, to := &r.call, redirectionOf(r.err)
	switch {
	case unknownScript(r.err) && !call.WithSource:
		call.WithSource = true
	case r.route == routeCombined && (refusal(r.err) != "" || errors.Is(r.err, errStepFailed)):
		// Sent alone, the step hears whether it was the cause, and what the error was.
		r.route, r.ranInPart = routeShared, mayHaveRun(r.err)
	case migrating(r.err) && call.OptionalKeys > 0:
		// The shorter call starts again at the slot's owner. Redis 6.2 may have redirected the longer one only because
		// an optional key was missing, and the node that it named would grant a lock that is still held here.
		call.Keys, call.OptionalKeys, r.redirected = call.Keys[:len(call.Keys)-call.OptionalKeys], 0, redirection{}
	case to.address == "":
		return false
	case sentThrough.standalone() && !l.config.Options.ForceSingleClient:
		r.route = routeShared
		adopting := l.adopting.Start(l.Go, func() error { return l.adoptCluster(to.address) })
		return l.await(ctx, deadline, adopting) == nil
	case sentThrough.clustered() && call.Replicated && r.redirections < maxRedirections:
		// rueidis follows the redirections of other calls. It would send this script on, and leave its WAIT behind.
		r.redirected, r.redirections = to, r.redirections+1
	default:
		return false
	}
	return true
}

// fail classifies the request's error, and lets the Link learn from it.
func (l *Link) fail(ctx context.Context, r *request) *Failure {
	failure := l.classify(ctx, r.err)
	l.redialIfReadOnly(r.err)
	l.noteFailure(r.call.key(), r.err)
	if !answered(r.err) {
		l.refreshSlots(refreshEvery)
		if failure.MayHaveRun {
			l.noteTrouble()
		}
	}
	failure.Settled, failure.MayHaveRun = r.settled, failure.MayHaveRun || r.ranInPart
	return failure
}
