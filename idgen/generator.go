package idgen

import (
	"context"

	"github.com/leash/leash/internal/sequence"
)

// Generator hands out unique int64 IDs. Handles of one Client with the same name and options share their blocks.
//
// Without [Start] or [MustExist], a new name follows Redis's clock, as [ClockFloor] describes. A name that already counts
// goes on counting. If its counter is lost, the Generator goes on from the clock, provided that this is above all it has seen.
//
// One that counts, without [Step] and [Stripes], can share its name with Redisson's RIdGenerator.
type Generator sequence.Generator

// Next returns an ID. A cached one costs no allocation and no lock, and is served even while Redis is down.
func (g *Generator) Next(ctx context.Context) (int64, error) {
	return (*sequence.Generator)(g).Next(ctx)
}

// NextN returns count IDs, up to 1,000,000, or none and an error.
// They need not be consecutive. Without [Stripes], they rise.
func (g *Generator) NextN(ctx context.Context, count int) ([]int64, error) {
	return (*sequence.Generator)(g).NextN(ctx, count)
}

// AdvanceTo makes least the lowest ID that this Client hands out from now on, and that any client reserves.
// Other clients first use up the blocks they have. It never lowers the sequence, and is safe to repeat.
//
// It also creates an absent counter, of the kind that the options ask for, and adopts a plain counter that holds the
// last ID used, such as Spring's RedisAtomicLong. It passes all that this Client has reserved. That ends [ErrRewound]
// if it reaches the recorded height, and is ErrRewound otherwise. It needs every stripe's master.
// If the name follows the clock, a least beyond Redis's clock is leash.ErrInvalid.
func (g *Generator) AdvanceTo(ctx context.Context, least int64) error {
	return (*sequence.Generator)(g).AdvanceTo(ctx, least)
}

// OrderNumbers hands out numbers such as 20261225163000-00042: the time on Redis's clock as yyyyMMddHHmmss,
// a dash, and [Digits] digits of the second. They have a fixed width, sort in order of issue across clients,
// and survive data loss as IDs with [ClockFloor] do. [Step], [Offset] and [UTCOffset] apply too.
type OrderNumbers sequence.OrderNumbers

// Next returns an order number. When the numbers up to the present moment are used up, it waits for the clock.
func (o *OrderNumbers) Next(ctx context.Context) (string, error) {
	return (*sequence.OrderNumbers)(o).Next(ctx)
}
