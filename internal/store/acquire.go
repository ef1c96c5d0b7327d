package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

// Waiter is told when to ask again.
type Waiter = backend.Waiter

// Ask is one attempt.
type Ask struct {
	Lease   time.Duration
	Fencing Fencing
	// Owners is how many grants could be used: for the owner and its first companions.
	Owners int
	// Each owner takes so many Permits of a semaphore's Total. Resizable lets that differ from the holders'.
	Total, Permits int
	Resizable      bool
	// Detail is what else the form's Args need of the call, such as whom an importer joins.
	Detail string
	// Inside says that the owner stands in for a hold that has its turn already, so it waits for no importer.
	Inside bool
	// The store sets these, for Args.
	WakePrefix, ShardTag string
	// Waiter, unless nil, has a refused owner take a place in the queue. It is woken until Forget.
	Waiter Waiter
	// Attempt, if positive, numbers the owner's attempts, and lets a release hand it the lock.
	Attempt int
	// HeirWaited, if positive, is how long the caller has waited, for whom a place is used that an earlier caller took.
	HeirWaited time.Duration
	// InOrder forbids doing without the queue.
	InOrder bool
	// Leaving are places that this client has given up, and that may still stand ahead.
	Leaving []string
}

// Verdict is what Redis made of an attempt.
type Verdict int

// The verdicts.
const (
	// Refused means "not yet".
	Refused Verdict = iota
	// Granted means that some of the owners hold the lock.
	Granted
	// Open means that all may go on with nothing to hold, as past a latch.
	Open
)

// Passage is what comes with Open, such as a kept result.
type Passage struct {
	Number int64
	Text   string
}

// Answer is Redis's reply to an attempt.
type Answer struct {
	Verdict Verdict
	// Sent is a moment before the attempt was sent, from which a lease counts.
	Sent time.Time

	// Owners is how many were granted, and Token is 0 unless they are fenced.
	Owners int
	Token  int64

	Passage Passage

	// RetryIn is when the obstacle expires, and negative if that is unknown.
	RetryIn time.Duration
	// Offered, if positive, is how long from Sent the place lasts, as would a lock that is handed to it.
	Offered time.Duration
	// First names the first waiter, if that is the obstacle and the form tells.
	First string
	// Moved is true if the place was moved back to the heir's own arrival, behind a waiter that it must not pass.
	Moved bool
	// Round, for a form that has rounds, sorts later each time that it has been open. It is "" if unknown.
	Round string
}

// Acquire makes one attempt. It is safe to repeat with the same lease and at least as many owners.
func (r *Redis) Acquire(ctx context.Context, deadline time.Time, o *Owner, ask Ask) (Answer, *Failure) {
	if failure := r.link.Connect(ctx, deadline); failure != nil {
		return Answer{}, failed(failure)
	}
	fence, failure := r.fenceOf(ctx, deadline, o.Key, ask.Fencing)
	if failure != nil {
		return Answer{}, failed(failure)
	}
	place, shardChannel, offered := "0", "", false
	if ask.Waiter != nil {
		flags := 0
		shardChannel = r.shardChannel(o.Key)
		inShard := r.hub.Expect(o.Name, ask.Waiter, shardChannel)
		if offered = r.offers(o.Form, ask, inShard); offered {
			flags = int(o.Form.Heir) + ask.Attempt*flagAttempt
		}
		if ask.Permits > 1 || ask.Resizable {
			flags = flagImpassable
		}
		if inShard {
			flags += flagInShard
		}
		place = r.placeWith(flags)
	}
	call, sent := r.acquireCall(o, ask, place, fence), time.Now()
	reply, failure := r.tryInOrder(ctx, deadline, &o.acquiring, o.Form, call)
	if failure != nil && failure.CrossSlot && fence.spansSlots {
		return r.Acquire(ctx, deadline, o, ask) // the Link is Split now
	}
	if failure != nil {
		return Answer{}, failed(failure)
	}
	answer, reason, err := decodeAnswer(reply, o.Form, ask)
	switch {
	case err != nil:
		return Answer{}, &Failure{Err: err}
	case answer.Verdict == Granted && reply.Unacknowledged:
		return Answer{}, &Failure{Err: reply.Shortfall(), MayHaveRun: true}
	case answer.Verdict == Refused && ask.Waiter != nil:
		if r.subscribe(o, reason, shardChannel); offered {
			answer.Offered = r.place
		}
		if reason == "listen" {
			answer.RetryIn = r.retryBehindJava(o, answer.RetryIn)
		}
	}
	answer.Sent = sent
	return answer, nil
}

func (r *Redis) acquireCall(o *Owner, ask Ask, place string, fence fence) link.Call {
	form := o.Form
	call := link.Call{Script: form.Acquire, Keys: o.keys, Replicated: form.Renew != nil, Repeatable: true}
	switch {
	case fence.counter != "":
		call.Keys, ask.Fencing = append(slices.Clip(o.keys), fence.counter), fence.source
	case form.SideKeysOptional && !ask.InOrder:
		call.OptionalKeys = len(o.keys) - 1
	}
	call.Args = append(make([]string, 0, 4), o.Name, Millis(ask.Lease), place)
	if form.Args != nil {
		ask.WakePrefix, ask.ShardTag = r.wakePrefix, r.link.ShardTag(o.Key)
		call.Args = form.Args(call.Args, o, ask)
	}
	call.Args = r.withHoldKeys(call.Args, form)
	return call
}

func decodeAnswer(reply link.Reply, form *Form, ask Ask) (answer Answer, reason string, err error) {
	if reply.IsInt64() {
		token, _ := reply.ToInt64()
		return Answer{Verdict: Granted, Owners: 1, Token: token}, "", nil
	}
	parts, _ := reply.ToArray()
	if len(parts) < 2 {
		return Answer{}, "", unexpected(reply)
	}
	reason, _ = parts[0].ToString()
	number, _ := parts[1].AsInt64()
	switch reason {
	case "granted":
		answer = Answer{Verdict: Granted, Owners: int(number)}
	case "open":
		answer = Answer{Verdict: Open, Passage: Passage{Number: number}}
		if len(parts) > 2 {
			answer.Passage.Text, _ = parts[2].ToString()
		}
	case "busy", "listen":
		answer = Answer{Verdict: Refused, RetryIn: time.Duration(min(number, time.Hour.Milliseconds())) * time.Millisecond}
		if len(parts) > 2 {
			answer.First, _ = parts[2].ToString()
		}
		if form.HasRounds {
			answer.Round, answer.First = answer.First, ""
		}
	case "moved":
		answer = Answer{Verdict: Refused, RetryIn: -1, Moved: true}
	case "kind":
		err = WrongLayout(form.Layout)
	default:
		if err = unexpected(reply); form.Objection != nil {
			err = form.Objection(reason, number, ask)
		}
	}
	return answer, reason, err
}

// subscribe makes sure that a refused owner hears of the obstacle's end.
func (r *Redis) subscribe(o *Owner, reason, shardChannel string) {
	form := o.Form
	if form.OwnChannel != nil {
		r.hub.Listen(o.Name, form.OwnChannel(o.Key))
		r.hub.ListenInShard(o.Name, r.inSlot(form.OwnChannel(o.Key), o.Key))
	} else {
		r.hub.Start()
		r.hub.ListenInShard(o.Name, shardChannel)
	}
	if reason == "listen" && form.JavaChannel != nil && !r.withoutJava {
		r.hub.Listen(o.Name, form.JavaChannel(o.Key))
	}
}

// Forget stops waking the owner's Waiter.
func (r *Redis) Forget(o *Owner) { r.hub.Forget(o.Name) }

func unexpected(reply link.Reply) error {
	return fmt.Errorf("%w: unexpected reply %s", errs.ErrUnavailable, reply.String())
}

// WrongLayout is the error for a key that holds something else.
func WrongLayout(layout string) error {
	return errs.WrongKey("something other than " + errs.Indefinite(layout))
}
