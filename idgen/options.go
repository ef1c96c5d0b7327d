package idgen

import (
	"time"

	"github.com/leash/leash/internal/sequence"
)

// Option configures a [Generator] or [OrderNumbers]. A later one overrides an earlier one of its kind.
// One that is out of range or does not fit makes every call fail with leash.ErrInvalid.
type Option sequence.Option

func option(setting sequence.Setting, value int64) Option {
	return Option(sequence.NewOption(setting, value))
}

// Start sets the least ID, which must not be negative. It raises a live sequence, and never lowers it.
//
// Unless [ClockFloor] is given too, a new name then counts from there. Such a sequence is only as durable as the server:
// if Redis loses data, IDs repeat until a client that has seen the counter higher stops them all with [ErrRewound].
// On a name that already follows the clock, Start is only the least ID.
func Start(least int64) Option { return option(sequence.Start, least) }

// Step makes every ID congruent to the [Offset] modulo step. The default is 1.
// Independent servers or regions with one step and different offsets never collide.
// All clients of a name must give the same step.
func Step(step int64) Option { return option(sequence.Step, step) }

// Offset sets the IDs' remainder modulo the [Step]: from 0, the default, to one less than the step.
func Offset(offset int64) Option { return option(sequence.Offset, offset) }

// Stripes splits the IDs over count counters, from 1 to 256, spread evenly over a Cluster's slots.
// A client takes its blocks from them in turn, and skips one whose master is down.
// Striped IDs have no order. All clients of a name must give the same count.
func Stripes(count int) Option { return option(sequence.Stripes, int64(count)) }

// Block sets how many IDs a client reserves in one round trip, from 1 to 1,000,000.
// By default the size starts at 8 and adapts, so that a block lasts about a second.
//
// Block(1) caches nothing. Without [Stripes], a call then gets a greater ID than every call,
// on any client, that returned before it began. Callers that wait together share a round trip.
func Block(size int) Option { return option(sequence.Block, int64(size)) }

// ClockFloor makes each ID a microsecond since 1970 on Redis's clock, so that it is below 2^53, and none repeats
// even if Redis loses everything. That holds unless a stale counter comes back within 10 ms, plus
// however far its server's clock is behind the old one's.
//
// All clients together get a million IDs a second at most, divided by the [Step]; callers beyond that wait.
// A clock that is set back counts as an outage until it has caught up.
// Step times [Stripes] must be at most 1,000,000.
//
// A new name does all this by default. ClockFloor insists on it: it overrules [Start] and [MustExist]
// in their choice of small numbers, and a name that counts is [ErrConflict].
func ClockFloor() Option { return option(sequence.ClockFloor, 0) }

// MustExist fails with [ErrMissing] rather than create an absent counter. [Generator.AdvanceTo] creates it.
// Unless [ClockFloor] is given too, it then counts, as with [Start], and is only as durable as the server.
func MustExist() Option { return option(sequence.MustExist, 0) }

// Digits sets how many digits of the second end an order number, from 1 to 6. The default is 5,
// which allows 100,000 numbers a second, divided by the [Step]. All clients of a name must give the same count.
func Digits(count int) Option { return option(sequence.Digits, int64(count)) }

// UTCOffset shifts the time in an order number from UTC, by whole seconds and 18 hours at most.
// It is not a time zone, because the end of summer time would repeat an hour.
// All clients of a name must give the same offset.
func UTCOffset(offset time.Duration) Option { return option(sequence.UTCOffset, int64(offset)) }
