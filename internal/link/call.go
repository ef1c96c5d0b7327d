package link

import (
	"errors"
	"fmt"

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
	// Urgent calls have in-flight limits of their own, so they never wait behind the others. They must be few.
	Urgent bool
	// OptionalKeys is how many of the last Keys the script can do without, while their slot migrates.
	// A call is combined with others only if it has two keys, of which one is optional.
	OptionalKeys int
	// WithSource sends the script itself, so that the first request does the work even on a server that has not seen it.
	WithSource bool

	once bool // once is true if the call must not run twice.
}

// key returns the key by which the call is routed, or "" for a call without keys.
func (c *Call) key() string {
	if len(c.Keys) == 0 {
		return ""
	}
	return c.Keys[0]
}

// command builds the call for rueidis, which copies its slices.
func (c *Call) command(client rueidis.Client) rueidis.Completed {
	// rueidis is told of a script's first key only. It would panic at keys of two slots, which Redis just refuses.
	count, first := int64(len(c.Keys)), min(len(c.Keys), 1)
	switch {
	case c.Script == nil:
		return client.B().Arbitrary(c.Args[0]).Keys(c.Keys...).Args(c.Args[1:]...).Build()
	case c.WithSource:
		return client.B().Eval().Script(c.Script.Source).Numkeys(count).Key(c.Keys[:first]...).Arg(c.Keys[first:]...).Arg(c.Args...).Build()
	}
	return client.B().Evalsha().Sha1(c.Script.SHA).Numkeys(count).Key(c.Keys[:first]...).Arg(c.Keys[first:]...).Arg(c.Args...).Build()
}

// Reply is Redis's answer to a Call. A nil reply is a Reply, not an error.
type Reply struct {
	rueidis.RedisMessage
	// Unacknowledged is true if too few replicas confirmed a Replicated call.
	Unacknowledged bool

	waitErr error // waitErr is the error of the WAIT that followed a Replicated call.
}

func replyOf(result rueidis.RedisResult) (Reply, error) {
	message, err := result.ToMessage()
	if errors.Is(err, rueidis.Nil) {
		err = nil
	}
	return Reply{RedisMessage: message}, err
}

// Shortfall is the error for an Unacknowledged reply.
func (r Reply) Shortfall() error {
	if refusal(r.waitErr) != "" {
		return fmt.Errorf("%w: the server refuses WAIT, which WithReplicaAck needs: %w", errs.ErrNotReplicated, r.waitErr)
	}
	return errs.ErrNotReplicated
}
