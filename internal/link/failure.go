package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
)

// Failure says why one attempt failed, and what may be done about it.
type Failure struct {
	// Err is the context's own error, or matches a sentinel.
	Err error
	// Retryable is true if a later attempt may succeed.
	Retryable bool
	// MayHaveRun is false only if Redis certainly changed nothing.
	MayHaveRun bool
	// Refused is true if the server answered with an error, and CrossSlot if that was about keys of several slots.
	Refused, CrossSlot bool
	// Settled, unless nil, closes when the abandoned call can no longer be overtaken by a later one.
	Settled <-chan struct{}

	badValue bool // a command refused what it found in a key
}

// migrating reports whether the call's keys lie on two nodes just now. A call with one key would pass.
func (f *Failure) migrating() bool {
	reply, ok := errors.AsType[*rueidis.RedisError](f.Err)
	return ok && reply.IsTryAgain()
}

// redirection returns the address to which a Cluster's node pointed, or "".
func (f *Failure) redirection() string {
	reply, ok := errors.AsType[*rueidis.RedisError](f.Err)
	if !ok {
		return ""
	}
	moved, _ := reply.IsMoved()
	asked, _ := reply.IsAsk()
	return moved + asked
}

func crossSlot(err error) bool {
	reply, ok := errors.AsType[*rueidis.RedisError](err)
	return ok && strings.Contains(reply.Error(), "CROSSSLOT")
}

// readOnly reports whether the server is a replica.
func readOnly(err error) bool {
	reply, ok := errors.AsType[*rueidis.RedisError](err)
	return ok && strings.Contains(reply.Error(), "READONLY")
}

// unsentError marks an error that came before any command was written.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// Redis 6.2 and miniredis bury a script's error code in the middle of the text.
var passingReply = regexp.MustCompile(
	`\b(LOADING|BUSY|MISCONF|READONLY|OOM|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|NOREPLICAS|MOVED|ASK|UNBLOCKED)\b` +
		`|max number of clients|cluster is down|read only replica|no upstream host|` + interruption.String() + `|` + lostUpstream.String())

// Envoy says this when a server did not answer a command that it was sent.
var lostUpstream = regexp.MustCompile(`upstream (failure|protocol error)`)

// While a slot migrates, Redis stops a script that touches a key which it has just deleted. Redis 8 has its own words.
var interruption = regexp.MustCompile(`non local key|undeclared keys were accessed during rehashing`)

var (
	// raisedInScript matches how Redis 7 and later, Redis 6.2 and miniredis say that a script stopped.
	raisedInScript = regexp.MustCompile(`user_script|Error (running|compiling) script`)
	// firstWriteRefused matches what stops a script at its first write or not at all.
	firstWriteRefused = regexp.MustCompile(`(^|: -?)(OOM|READONLY|MISCONF|NOREPLICAS) |cluster is down|Script killed`)
	badValue          = regexp.MustCompile(`WRONGTYPE|would overflow|not an integer`)
)

// stoppedHalfWay reports whether a refusal may have come after a script's first write, which Redis does not undo.
func stoppedHalfWay(refusal string) bool {
	return interruption.MatchString(refusal) || raisedInScript.MatchString(refusal) && !firstWriteRefused.MatchString(refusal)
}

// answered reports whether a call that ended with err got a reply, if only a refusal.
func answered(err error) bool {
	if err == nil {
		return true
	}
	_, refused := errors.AsType[*rueidis.RedisError](err)
	return refused
}

// Retryable reports whether an error from rueidis may go away by itself.
func Retryable(err error) bool {
	if reply, ok := errors.AsType[*rueidis.RedisError](err); ok {
		return passingReply.MatchString(reply.Error())
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badAddress := errors.AsType[*net.AddrError](err)
	return !untrusted && !notTLS && !badAddress && !errors.Is(err, errs.ErrInvalid)
}

// classify takes the caller's context, not the one that was bounded for the attempt.
func (l *Link) classify(ctx context.Context, err error) *Failure {
	_, unsent := errors.AsType[unsentError](err)
	_, refused := errors.AsType[*rueidis.RedisError](err)
	f := &Failure{MayHaveRun: !unsent && !errors.Is(err, rueidis.ErrNoSlot)}
	if refused {
		f.Refused, f.CrossSlot, f.badValue = true, crossSlot(err), badValue.MatchString(err.Error())
		f.MayHaveRun = !unsent && (stoppedHalfWay(err.Error()) || lostUpstream.MatchString(err.Error()))
	}
	switch {
	case ctx.Err() != nil:
		f.Err = ctx.Err()
	case l.life.Err() != nil:
		f.Err = errs.ErrClosed
	case errors.Is(err, errs.ErrInvalid), errors.Is(err, errs.ErrNotReplicated):
		f.Err = err
	case refused && strings.Contains(err.Error(), "WRONGTYPE"):
		f.Err = errs.WrongKey("another kind of value")
	case f.CrossSlot:
		f.Err = errs.Invalid("this server hashes keys otherwise than Redis Cluster does: "+
			"put a hash tag in the key prefix, as in \"{app}:\", and no braces in names (%v)", err)
	case outOfTime(err):
		// The context that ended is ours or, in a shared dial, another caller's: its error must not match.
		f.Err, f.Retryable = errs.ErrSilent, true
	case Retryable(err):
		f.Err, f.Retryable = errs.Outage(err), true
	default:
		f.Err = fmt.Errorf("%w: %w", errs.ErrUnavailable, err)
	}
	return f
}
