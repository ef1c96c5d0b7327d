package history

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// model is a porcupine model with concrete types. An operation is its own input and output.
func model[State, Op any](initial State, step func(State, Op) (bool, State), equal func(a, b State) bool) porcupine.Model {
	return porcupine.Model{
		Init:              func() any { return initial },
		Step:              func(state, op, _ any) (bool, any) { return step(state.(State), op.(Op)) },
		Equal:             func(a, b any) bool { return equal(a.(State), b.(State)) },
		DescribeOperation: func(op, _ any) string { return fmt.Sprint(op) },
	}
}

func operation[Op any](op Op, during span) porcupine.Operation {
	return porcupine.Operation{Input: op, Call: int64(during.from), Return: int64(during.to)}
}

func same(a, b int64) bool { return a == b }

// move is a claim's entry or exit.
type move struct {
	*claim
	enters bool
}

func (m move) String() string {
	if m.enters {
		return fmt.Sprintf("enter(%v)", m.claim)
	}
	return fmt.Sprintf("leave(%v)", m.claim)
}

// room is the state of any kind of lock.
type room struct {
	inside []*claim
	token  int64
}

func (r room) String() string { return fmt.Sprintf("inside %v, last token %d", r.inside, r.token) }

var lockModel = model(room{}, room.step, func(a, b room) bool {
	absent := func(c *claim) bool { return !slices.Contains(b.inside, c) }
	return a.token == b.token && len(a.inside) == len(b.inside) && !slices.ContainsFunc(a.inside, absent)
})

func (r room) step(m move) (bool, room) {
	if !m.enters {
		rest := slices.DeleteFunc(slices.Clone(r.inside), func(c *claim) bool { return c == m.claim })
		return len(rest) < len(r.inside), room{rest, r.token}
	}
	rivals := 0
	for _, c := range r.inside {
		if c.family != m.family && (!c.shared || !m.shared) {
			rivals += 1 + c.extra
		}
	}
	allowed := rivals+m.extra < m.permits && (m.token == 0 || m.token > r.token)
	return allowed, room{append(slices.Clip(r.inside), m.claim), max(r.token, m.token)}
}

// moves has a claim inside exactly while it is known to be live. Entering any earlier could excuse nothing.
func (c claim) moves() []porcupine.Operation {
	return []porcupine.Operation{
		operation(move{&c, true}, span{c.live.from, c.live.from}),
		operation(move{&c, false}, span{c.live.to, c.live.to}),
	}
}

var risingModel = model(0, func(last int64, d draw) (bool, int64) { return d.value > last, d.value }, same)

type latchVerb string

const (
	latchSet   latchVerb = "TrySetCount"
	latchDown  latchVerb = "CountDown"
	latchCount latchVerb = "Count"
	latchWait  latchVerb = "Wait"
)

// forever ends a call whose outcome is unknown: it may take effect at any later time, or after all else.
const forever = time.Duration(math.MaxInt64)

type latchCall struct {
	latch string
	verb  latchVerb
	count int64 // what was set or seen
	call  span
}

func (c latchCall) String() string { return fmt.Sprintf("%s(%d) at %v", c.verb, c.count, c.call) }

var latchModel = model(0, func(count int64, c latchCall) (bool, int64) {
	switch c.verb {
	case latchSet:
		return count == 0, c.count
	case latchDown:
		return true, max(count-1, 0)
	}
	return c.count == count, count
}, same)
