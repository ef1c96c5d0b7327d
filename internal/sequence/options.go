package sequence

import (
	"cmp"
	"math"
	"time"

	"github.com/leash/leash/internal/errs"
)

// The limits that package idgen documents.
const (
	maxIDs       = 1_000_000 // for NextN, Block and one reservation
	maxStripes   = 256
	maxUTCOffset = 18 * time.Hour

	clockDigits     = 6 // Redis's clock counts microseconds
	microsPerSecond = 1_000_000
)

// Setting names what an Option sets.
type Setting uint8

// The settings, one for each option of package idgen. The zero Setting is that of the zero Option, and sets nothing.
const (
	Start Setting = iota + 1
	Step
	Offset
	Stripes
	Block
	ClockFloor
	MustExist
	Digits
	UTCOffset
)

// Option is a value and not a closure, so that a handle made per request costs little.
type Option struct {
	setting Setting
	value   int64
}

// NewOption returns the Option that gives setting this value.
func NewOption(setting Setting, value int64) Option { return Option{setting, value} }

// Options collects a handle's options. The zero value has none.
type Options struct {
	given  [UTCOffset + 1]bool
	values [UTCOffset + 1]int64 // values has 0 for a setting that was not given.
}

// Apply adds option, which overrides an earlier one of its kind.
func (o *Options) Apply(option Option) {
	o.given[option.setting] = true
	o.values[option.setting] = option.value
}

func (o *Options) valueOr(setting Setting, fallback int64) int64 {
	if o.given[setting] {
		return o.values[setting]
	}
	return fallback
}

// policy is what clients of one sequence may choose differently.
type policy struct {
	start     int64 // start is the least ID, and is not negative.
	offset    int64 // offset is from 0 to one less than the layout's step.
	block     int64 // block is the size of a reservation, or 0 if that adapts to demand.
	mustExist bool  // mustExist leaves it to AdvanceTo to create a counter.
	// floor is what the options ask for. What is stored wins, except that clockFloor refuses a counter that counts.
	floor floor
}

// newFloor returns the floor of a name that this policy creates.
func (p policy) newFloor() floor { return cmp.Or(p.floor, clockFloor) }

func (o *Options) forIDs() (layout, policy, error) {
	l := layout{step: o.valueOr(Step, 1), stripes: o.valueOr(Stripes, 1)}
	p := policy{start: o.valueOr(Start, 1), offset: o.values[Offset], block: o.values[Block], mustExist: o.given[MustExist]}
	if o.given[ClockFloor] {
		p.floor = clockFloor
	} else if o.given[Start] || o.given[MustExist] {
		p.floor = noFloor
	}
	err := checkStep(l.step, p.offset)
	switch {
	case err != nil:
	case o.given[Digits] || o.given[UTCOffset]:
		err = errs.Invalid("Digits and UTCOffset are for order numbers")
	case p.start < 0:
		err = errs.Invalid("Start(%d) is negative", p.start)
	case l.stripes < 1 || l.stripes > maxStripes:
		err = errs.Invalid("Stripes(%d) must be from 1 to %d", l.stripes, maxStripes)
	case o.given[Block] && (p.block < 1 || p.block > maxIDs):
		err = errs.Invalid("Block(%d) must be from 1 to %d", p.block, maxIDs)
	case l.step > math.MaxInt64/l.stripes:
		err = errs.Invalid("Step(%d) times Stripes(%d) is past the range of int64", l.step, l.stripes)
	case p.floor == clockFloor && !l.fitsClock():
		err = errs.Invalid("with ClockFloor, Step(%d) times Stripes(%d) must be at most %d", l.step, l.stripes, microsPerSecond)
	}
	return l, p, err
}

func (o *Options) forOrderNumbers() (layout, policy, error) {
	zone := time.Duration(o.values[UTCOffset])
	l := layout{
		step: o.valueOr(Step, 1), stripes: 1,
		digits: o.valueOr(Digits, 5), zone: int64(zone / time.Second),
	}
	// A cache would break the order of issue between clients.
	p := policy{offset: o.values[Offset], block: 1, floor: clockFloor}
	err := checkStep(l.step, p.offset)
	switch {
	case err != nil:
	case o.given[Start] || o.given[Stripes] || o.given[Block] || o.given[MustExist]:
		err = errs.Invalid("Start, Stripes, Block and MustExist are not for order numbers")
	case l.digits < 1 || l.digits > clockDigits:
		err = errs.Invalid("Digits(%d) must be from 1 to %d", l.digits, clockDigits)
	case zone.Abs() > maxUTCOffset || zone%time.Second != 0:
		err = errs.Invalid("UTCOffset(%v) must be whole seconds, and at most %v either way", zone, maxUTCOffset)
	case l.step > microsPerSecond/l.tick():
		err = errs.Invalid("Step(%d) leaves less than one number a second with Digits(%d)", l.step, l.digits)
	}
	return l, p, err
}

func checkStep(step, offset int64) error {
	if step < 1 {
		return errs.Invalid("Step(%d) must be at least 1", step)
	}
	if offset < 0 || offset >= step {
		return errs.Invalid("Offset(%d) must be at least 0 and less than the step, %d", offset, step)
	}
	return nil
}
