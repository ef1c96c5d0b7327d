package peer

import (
	"context"
	"fmt"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

// Sequence returns the next value, as text that sorts as the values do.
type Sequence func(ctx context.Context, client *leash.Client, name string) (string, error)

// Sequences has the sequences to draw from, by their names in Redis.
var Sequences = map[string]Sequence{
	"atomic long": func(ctx context.Context, client *leash.Client, name string) (string, error) {
		return padded(client.GetAtomicLong(name).IncrementAndGet(ctx))
	},
	"order numbers": func(ctx context.Context, client *leash.Client, name string) (string, error) {
		return client.GetOrderNumbers(name).Next(ctx)
	},
	"plain":      generator(),
	"Block(1)":   generator(idgen.Block(1)),
	"striped":    generator(idgen.Stripes(5), idgen.Step(10), idgen.Offset(3), idgen.Block(4)),
	"ClockFloor": generator(idgen.ClockFloor(), idgen.Block(4)),
}

func generator(options ...idgen.Option) Sequence {
	return func(ctx context.Context, client *leash.Client, name string) (string, error) {
		return padded(client.GetIDGenerator(name, options...).Next(ctx))
	}
}

func padded(value int64, err error) (string, error) { return fmt.Sprintf("%019d", value), err }

func (p *Peer) draw(ctx context.Context, r Request) (reply Reply, err error) {
	for range r.Count {
		value, err := Sequences[r.Name](ctx, p.Client, r.Name)
		if err != nil {
			return reply, err
		}
		reply.Values = append(reply.Values, value)
	}
	return reply, nil
}
