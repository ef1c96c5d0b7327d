package link

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/scripts"
)

// Call is a script with its keys and arguments or, if Script is nil, a command in Args.
// Unless the Link has found OneKeyspace, all Keys must share a slot, and a proxy may route by the first alone.
type Call struct {
	Script *scripts.Script
	Keys   []string
	Args   []string
	// Replicated asks for the configured acknowledgement. The script must write on every path that needs it.
	Replicated bool
	// Repeatable says that the caller repeats a call that fails, and waits for Failure.Settled where order matters.
	Repeatable bool
	// Urgent calls never wait behind the others for room on a connection. They must be few.
	Urgent bool
	// OptionalKeys is how many of the last Keys the script can do without, while their slot migrates.
	OptionalKeys int
	// WithSource sends the script itself, so that the first request does the work even on a server that has not seen it.
	WithSource bool

	once bool // it must not run twice
}

// Reply is Redis's answer to a Call. A nil reply is a Reply, not an error.
type Reply struct {
	rueidis.RedisMessage
	// Unacknowledged is true if too few replicas confirmed a Replicated call.
	Unacknowledged bool

	waitErr error
}

// key is "" for a call without keys.
func (c Call) key() string {
	if len(c.Keys) == 0 {
		return ""
	}
	return c.Keys[0]
}

// try is Try for a call that is not combined with others.
func (l *Link) try(ctx context.Context, deadline time.Time, call Call) (Reply, *Failure) {
	if err := ctx.Err(); err != nil {
		return Reply{}, &Failure{Err: err}
	}
	if l.life.Err() != nil {
		return Reply{}, &Failure{Err: errs.ErrClosed}
	}
	if failure := l.Connect(ctx, deadline); failure != nil {
		return Reply{}, failure
	}
	was, route := l.session.Load(), (*Link).sendPipelined
	if l.inFlight.Add(1) == 1 && call.Repeatable && l.mayGoDirect() {
		route = (*Link).sendAlone
	}
	defer l.inFlight.Add(-1)
	if call.once {
		l.onceInFlight.Add(1)
	}
	reply, settled, err := route(l, ctx, deadline, call)
	if call.once {
		l.onceInFlight.Add(-1)
	}
	if err == nil {
		l.noteService(call.key())
		return reply, nil
	}
	failure := l.classify(ctx, err)
	if failure.CrossSlot {
		l.keyspace.split.Store(true)
	}
	if l.adoptCluster(ctx, deadline, was, failure) {
		return l.try(ctx, deadline, call)
	}
	if call.OptionalKeys > 0 && failure.migrating() {
		fewer := call
		fewer.Keys, fewer.OptionalKeys = call.Keys[:len(call.Keys)-call.OptionalKeys], 0
		return l.try(ctx, deadline, fewer)
	}
	if readOnly(failure.Err) && l.session.Load().lone() {
		l.redial()
	}
	l.noteFailure(call.key(), err)
	failure.Settled = settled
	if !answered(err) {
		l.rechart()
		if failure.MayHaveRun {
			l.noteTrouble()
		}
	}
	return Reply{}, failure
}

// sendPipelined returns a channel if it leaves a call behind that a later one could overtake.
func (l *Link) sendPipelined(ctx context.Context, deadline time.Time, call Call) (Reply, <-chan struct{}, error) {
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if call.Replicated && l.config.Replicas > 0 {
		return l.sendAndWait(bounded, call)
	}
	return l.sendShared(bounded, call)
}

// sendShared sends on the pipelined connection, once it has room.
func (l *Link) sendShared(ctx context.Context, call Call) (Reply, <-chan struct{}, error) {
	s := l.serverOf(call.key())
	r, err := l.enter(ctx, s, call)
	if err != nil {
		return Reply{}, nil, err
	}
	if l.troubled() {
		return l.sendWarily(ctx, s, r, call)
	}
	reply, err := l.sendAdmitted(ctx, s, r, call)
	return reply, nil, err
}

// sendWarily sends aside, and lets the answer end a spell of trouble.
func (l *Link) sendWarily(ctx context.Context, s *server, r room, call Call) (Reply, <-chan struct{}, error) {
	trouble := l.troubledUntil.Load()
	reply, settled, err := l.aside(ctx, func() (Reply, error) { return l.sendAdmitted(ctx, s, r, call) })
	if err == nil && l.session.Load().lone() {
		// The only connection is up, and has run all that was abandoned before this call.
		l.troubledUntil.CompareAndSwap(trouble, 0)
	}
	return reply, settled, err
}

// troubled reports whether rueidis might overrun a context, behind another caller's dial,
// or an abandoned call may still be on its way.
func (l *Link) troubled() bool {
	until := l.troubledUntil.Load()
	return until != 0 && time.Now().UnixNano() < until
}

func (l *Link) noteTrouble() {
	l.troubledUntil.Store(time.Now().Add(l.config.Options.Dialer.Timeout).UnixNano())
}

// aside sends from another goroutine, so that the caller can always leave on time.
func (l *Link) aside(ctx context.Context, send func() (Reply, error)) (Reply, <-chan struct{}, error) {
	var reply Reply
	var err error
	done := make(chan struct{})
	if !l.Go(func() { reply, err = send(); close(done) }) {
		return Reply{}, nil, unsentError{rueidis.ErrClosing}
	}
	select {
	case <-done:
		return reply, nil, err
	case <-ctx.Done():
		return Reply{}, done, ctx.Err()
	}
}

func send(ctx context.Context, client rueidis.Client, call Call) (Reply, error) {
	result := client.Do(ctx, call.command(client, call.WithSource))
	if unknownScript(result) {
		result = client.Do(ctx, call.command(client, true))
	}
	return replyOf(result)
}

func (c Call) command(client rueidis.Client, withSource bool) rueidis.Completed {
	// rueidis is told of a script's first key only. It would panic at keys of two slots, which Redis just refuses.
	count, first := int64(len(c.Keys)), min(len(c.Keys), 1)
	switch {
	case c.Script == nil:
		return client.B().Arbitrary(c.Args[0]).Keys(c.Keys...).Args(c.Args[1:]...).Build()
	case withSource:
		return client.B().Eval().Script(c.Script.Source).Numkeys(count).Key(c.Keys[:first]...).Arg(c.Keys[first:]...).Arg(c.Args...).Build()
	}
	return client.B().Evalsha().Sha1(c.Script.SHA).Numkeys(count).Key(c.Keys[:first]...).Arg(c.Keys[first:]...).Arg(c.Args...).Build()
}

func unknownScript(result rueidis.RedisResult) bool {
	refusal, ok := rueidis.IsRedisErr(result.Error())
	return ok && refusal.IsNoScript()
}

func replyOf(result rueidis.RedisResult) (Reply, error) {
	message, err := result.ToMessage()
	if errors.Is(err, rueidis.Nil) {
		err = nil
	}
	return Reply{RedisMessage: message}, err
}
