package link

import (
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/list"
)

// route says with whom a request travels. Whether a WAIT follows it is a separate matter, which Call.Replicated decides.
type route int8

const (
	routeShared   route = iota // It is a command of its own, on a connection that others use too.
	routeCombined              // It is one step of a combined script call.
	routeDirect                // It has the Link to itself, and may take the direct connection.
)

// request is a call on its way to Redis, and then its outcome. One goroutine owns it at a time.
// Another goroutine is always given a copy, so a caller that leaves early shares nothing but the call's slices.
type request struct {
	call         Call
	route        route
	redirected   redirection // redirected is the last redirection that a Replicated call has followed.
	redirections int         // redirections <= maxRedirections.
	ranInPart    bool        // ranInPart is true if an earlier sending failed after it may have written.

	// Each sending sets these three. settled is nil unless the caller has left a call behind that a later one could overtake.
	reply   Reply
	err     error
	settled <-chan struct{}

	// These two are set only in the batcher's copy. done gets one element when the outcome may be read.
	done    chan struct{}
	inQueue list.Node[request] // The queue's mutex guards inQueue.

	steps []*request // steps is nil unless this is a combined call. Then it has the requests for which the call stands.
}

// send sends the request once, and sets its outcome. It returns in the time that Try promises.
func (l *Link) send(ctx context.Context, deadline time.Time, r *request) {
	if r.call.once {
		l.onceInFlight.Add(1)
		defer l.onceInFlight.Add(-1)
	}
	r.reply, r.err, r.settled = Reply{}, nil, nil
	switch {
	case r.call.Replicated:
		l.sendReplicated(ctx, deadline, r)
	case r.route == routeCombined:
		l.sendInBatch(ctx, deadline, &l.masterFor(r.call.key()).queuesFor(&r.call).shared, r)
	case r.route == routeDirect:
		l.sendDirect(ctx, deadline, r)
	default:
		l.sendShared(ctx, deadline, r)
	}
}

// sendShared writes the request to the shared connection, once its in-flight limit allows.
func (l *Link) sendShared(ctx context.Context, deadline time.Time, r *request) {
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	limit := l.masterFor(r.call.key()).queuesFor(&r.call).shared.limit
	if limit.full() {
		l.refreshSlots(refreshEvery) // The limit may be full only because the slot map is stale.
	}
	r.err = l.admit(bounded, limit)
	if r.err != nil {
		return
	}
	if !l.troubled() {
		l.exchangeShared(bounded, limit, r)
		return
	}
	// rueidis may block beyond the context, so another goroutine waits for it, and the caller can leave on time.
	copied, done := &request{call: r.call}, make(chan struct{})
	started := l.Go(func() { l.exchangeShared(bounded, limit, copied); close(done) })
	if !started {
		limit.release()
		r.err = unsentError{rueidis.ErrClosing}
		return
	}
	select {
	case <-done:
		r.reply, r.err = copied.reply, copied.err
	case <-bounded.Done():
		r.err, r.settled = bounded.Err(), done
	}
}

// troubled reports whether rueidis might overrun a context, behind another caller's dial,
// or an abandoned call may still be on its way.
func (l *Link) troubled() bool {
	until := time.Duration(l.troubledUntil.Load())
	return until != 0 && l.now() < until
}

func (l *Link) noteTrouble() { l.troubledUntil.Store(int64(l.now() + l.config.Options.Dialer.Timeout)) }

// exchangeShared is exchange on the shared connection. It takes over one permit of limit, and releases that once Redis has answered.
func (l *Link) exchangeShared(ctx context.Context, limit inFlightLimit, requests ...*request) {
	s, trouble := l.session.Load(), l.troubledUntil.Load()
	l.exchange(ctx, s.client, requests...)
	err := requests[0].err
	if err == nil && trouble != 0 && s.standalone() {
		// The only connection is up, and has run all that was abandoned before this call.
		// Trouble that was noted since then has changed the value, and wins.
		l.troubledUntil.CompareAndSwap(trouble, 0)
	}
	if answered(err) || ctx.Err() == nil {
		limit.release()
		return
	}

	// The call was abandoned. It may have been written only now, after the trouble that its caller noted was cleared.
	l.noteTrouble()
	// rueidis does not tell when its reply comes, so a ping is sent behind it, which inherits the permit.
	// When the ping returns, the call has been answered or its connection is gone.
	ping := &request{call: Call{Args: []string{"PING"}}}
	if key := requests[0].call.key(); s.clustered() && key != "" {
		ping.call = Call{Args: []string{"EXISTS"}, Keys: []string{key}}
	}
	l.Go(func() { l.exchangeShared(l.life, limit, ping) })
}

// exchange writes the requests to one connection, makes one round trip, and sets their outcomes.
// Every call reaches Redis through it. The requests are for one master, and all or none of them are Replicated.
func (l *Link) exchange(ctx context.Context, client rueidis.Client, requests ...*request) {
	first := &requests[0].call
	commands := make([]rueidis.Completed, 0, 1) // One command stays on the stack, because DoMulti is given a copy.
	for _, r := range requests {
		if r.redirected.asking {
			commands = append(commands, client.B().Asking().Build())
		}
		commands = append(commands, r.call.command(client))
	}
	if first.Replicated {
		// WAIT speaks only for the writes of its own connection. For its sake rueidis takes one from the pool for all the commands.
		commands = append(commands, client.B().Wait().Numreplicas(int64(l.config.Replicas)).Timeout(l.config.ReplicaWait.Milliseconds()).Build())
	}

	m, sent := l.masterFor(first.key()), l.now()
	l.beginTrip(&m.latencyTracker, sent)
	l.roundTrips.Add(1)
	defer l.roundTrips.Add(-1)
	var results []rueidis.RedisResult
	if len(commands) == 1 {
		results = []rueidis.RedisResult{client.Do(ctx, commands[0])}
	} else {
		results = client.DoMulti(ctx, slices.Clone(commands)...)
	}
	m.ended(sent, l.now(), results[0].NonRedisError())

	for _, r := range requests {
		if r.redirected.asking {
			results = results[1:]
		}
		r.reply, r.err = replyOf(results[0])
		if first.Replicated {
			replicas, err := results[len(results)-1].AsInt64() // A WAIT that failed acknowledges nothing.
			r.reply.Unacknowledged, r.reply.waitErr = replicas < int64(l.config.Replicas), err
		}
		results = results[1:]
	}
}
