package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/watchdog"
)

var errLateGrant = fmt.Errorf("%w: the grant arrived after its own lease had ended", errs.ErrUnavailable)

// acquisition seeks a new grant. All its attempts use one owner, so a repeated attempt finds its own grant.
type acquisition struct {
	waiter
	identity identity
	ticket   *ticket // for an importer

	leftTraces bool            // Redis may hold a place or a grant for it
	settled    <-chan struct{} // its last attempt, if that may still be on its way
}

func (r request) acquire(ctx context.Context, t *ticket) (*Hold, error) {
	a := &acquisition{ticket: t}
	a.waiter = waiter{request: r, ctx: ctx, alone: r.noWait || r.options.Fair || t != nil}
	err := a.await(a)
	if a.identity.owner != "" {
		r.engine.hub.Forget(a.identity.owner)
	}
	return a.hold, err
}

func (a *acquisition) ask(deadline time.Time) (*refusal, *link.Failure) {
	e := a.engine
	if failure := e.link.Connect(a.ctx, deadline); failure != nil {
		return nil, failure
	}
	if a.identity.owner == "" { // a caller that is served by a turn never needs one
		a.identity = a.newIdentity(a.ticket)
		e.hub.Expect(a.identity.owner, a.signal)
	}
	if a.settled != nil { // attempts must not overtake each other
		select {
		case <-a.settled:
		case <-a.ctx.Done():
			return nil, &link.Failure{Err: a.ctx.Err()}
		case <-time.After(time.Until(deadline)):
			return nil, &link.Failure{Err: errSilent, Passing: true}
		}
	}
	terms := a.options.terms(a.kind, e.config.Lease)
	call, takesPlace := a.call(terms.Length)
	sent := time.Now()
	reply, failure := e.link.Try(a.ctx, deadline, call)
	if failure != nil {
		a.leftTraces, a.settled = a.leftTraces || failure.MayHaveRun, failure.Settled
		return nil, failure
	}
	if !reply.IsInt64() {
		refused, err := a.decodeRefusal(reply)
		if err != nil {
			return nil, &link.Failure{Err: err}
		}
		if takesPlace {
			a.leftTraces = true
			e.hub.Start()
		}
		return refused, nil
	}
	a.leftTraces = true
	if reply.Unacknowledged {
		return nil, &link.Failure{Err: errs.ErrNotReplicated}
	}
	token, _ := reply.ToInt64()
	return nil, a.accept(token, sent, terms)
}

func (a *acquisition) call(lease time.Duration) (call link.Call, takesPlace bool) {
	e := a.engine
	// Another goroutine changes probing and escorted only while this waiter follows.
	takesPlace = !a.noWait && !a.probing
	place, detail := "0", ""
	if takesPlace {
		place = e.placeMillis
	}
	call = link.Call{Script: a.kind.Acquire, Keys: a.identity.keys, Replicated: true, Repeatable: true}
	switch {
	case a.ticket != nil:
		detail = a.ticket.owner
	case a.escorted:
		detail = "escorted"
	case a.kind.Sharing == Counted:
		detail = strconv.Itoa(a.permits)
	case a.options.Fencing == ClockTokens:
		detail = string(ClockTokens)
		call.Keys = append(slices.Clip(call.Keys), keys.Fence(e.config.Prefix, a.key, e.link.Clustered()))
	case a.options.Fencing == RedissonTokens:
		detail = string(RedissonTokens)
		call.Keys = append(slices.Clip(call.Keys), keys.RedissonFence(a.key, e.link.Clustered()))
	}
	if sharing := a.kind.Sharing; (sharing == Exclusive || sharing == Counted) && !a.options.Fair && a.options.Fencing == Unfenced {
		call.Spare = len(call.Keys) - 1 // exclusion needs no side key
	}
	call.Args = []string{a.identity.owner, millis(lease), place, detail}
	return call, takesPlace
}

func (a *acquisition) decodeRefusal(reply link.Reply) (*refusal, error) {
	parts, _ := reply.ToArray()
	if len(parts) != 2 {
		return nil, fmt.Errorf("%w: unexpected reply %s", errs.ErrUnavailable, reply.String())
	}
	reason, _ := parts[0].ToString()
	number, _ := parts[1].AsInt64()
	refused := &refusal{retryIn: time.Duration(min(number, time.Hour.Milliseconds())) * time.Millisecond}
	switch reason {
	case "foreign":
		refused.channels = []string{a.kind.Channel(a.key)}
	case "kind":
		return nil, errs.Invalid("the key holds something other than a %s", a.kind.Layout)
	case "permits":
		return nil, errs.Invalid("the semaphore is in use with %d permits, not %d", number, a.permits)
	case "gone":
		return nil, fmt.Errorf("%w: the exporter no longer holds it", errs.ErrLost)
	}
	return refused, nil
}

// accept turns Redis's yes into a grant, unless it came too late.
func (a *acquisition) accept(token int64, sent time.Time, terms watchdog.Terms) *link.Failure {
	e, l := a.engine, a.lane
	if a.ticket != nil {
		token = a.ticket.token
	}
	g := &grant{identity: a.identity, lane: l, token: token, confirmed: time.Now()}
	h := a.newHold(a.ctx, g)
	g.holds = []*Hold{h}
	g.shown = g.depth()

	e.mu.Lock()
	defer e.mu.Unlock()
	if a.turnedAway() {
		return &link.Failure{Err: errs.ErrClosed}
	}
	if g.lease = e.watchdog.Watch(g, sent, terms); g.lease == nil {
		return &link.Failure{Err: errLateGrant, Passing: true}
	}
	if a.kind.Sharing == Exclusive {
		l.loseOlderThan(sent)
	}
	l.noteAnswer(nil)
	l.grants = append(l.grants, g)
	a.hold = h
	return nil
}

func (a *acquisition) abandon() <-chan struct{} {
	if !a.leftTraces {
		return nil
	}
	return a.engine.spawn(func() {
		if a.settled != nil {
			<-a.settled
		}
		a.identity.discard()
	})
}
