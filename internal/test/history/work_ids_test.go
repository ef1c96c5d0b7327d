package history

import (
	"context"
	"fmt"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

const idPrefix = "ids:"

type sequence struct {
	kind           string
	options        []idgen.Option
	rises, clocked bool
}

// Small blocks keep the clients coming back to Redis.
var sequences = []sequence{
	{kind: "plain", options: []idgen.Option{idgen.Start(1)}},
	{kind: "Block(1)", options: []idgen.Option{idgen.Start(1), idgen.Block(1)}, rises: true},
	{kind: "striped", options: []idgen.Option{idgen.Start(1), idgen.Stripes(3), idgen.Step(10), idgen.Offset(3), idgen.Block(4)}},
	{kind: "default", clocked: true},
	{kind: "ClockFloor", options: []idgen.Option{idgen.ClockFloor(), idgen.Block(4)}, clocked: true},
}

// sequenceName is new in each round, so that no earlier ID need be remembered.
func (r *round) sequenceName(s sequence) string { return fmt.Sprint(idPrefix, r.number, ":", s.kind) }

func (w *worker) drawIDs(ctx context.Context) {
	for _, s := range sequences {
		_ = w.draw(ctx, w.process, s, 1+w.dice.IntN(2)*w.dice.IntN(8)) // counted and judged there
	}
}

func (r *round) draw(ctx context.Context, p *process, s sequence, count int) error {
	name, called := r.sequenceName(s), r.record.now()
	ids, err := nextIDs(ctx, p.client(), name, s, count)
	call := r.record.since(called)
	if r.succeeded(s.kind+" IDs", err) {
		for i, id := range ids {
			// A batch's ends speak for its order. Each further ID would double porcupine's search.
			rises := s.rises && (i == 0 || i == len(ids)-1)
			add(r.record, &r.record.draws, draw{name, p.name, id, call, rises, s.clocked})
		}
	}
	return err
}

func nextIDs(ctx context.Context, client *leash.Client, name string, s sequence, count int) ([]int64, error) {
	generator := client.GetIDGenerator(name, s.options...)
	if count > 1 {
		return generator.NextN(ctx, count)
	}
	id, err := generator.Next(ctx)
	return []int64{id}, err
}
