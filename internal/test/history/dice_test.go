package history

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// dice is one goroutine's source of choices.
type dice struct{ *rand.Rand }

// newDice gives each role a stream of its own, so that one's timing cannot shift another's choices.
func newDice(seed uint64, role ...any) dice {
	stream := fnv.New64a()
	fmt.Fprintln(stream, role...)
	return dice{rand.New(rand.NewPCG(seed, stream.Sum64()))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// outage is as often shorter than a lease as longer.
func (d dice) outage() time.Duration { return d.between(lease/10, 2*lease) }

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }

// deck deals every card once before any comes again, so that a short run sees many.
type deck[T any] struct {
	dice  dice
	cards []T
	order []int
}

func (d *deck[T]) deal() T {
	if len(d.order) == 0 {
		d.order = d.dice.Perm(len(d.cards))
	}
	card := d.cards[d.order[0]]
	d.order = d.order[1:]
	return card
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
