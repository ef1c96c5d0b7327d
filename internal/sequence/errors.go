package sequence

import (
	"errors"

	"github.com/leash/leash/internal/errs"
)

// The sentinels that package idgen exports and documents.
var (
	ErrConflict = errors.New("the name is defined otherwise")
	ErrRewound  = errors.New("the counter went back")
	ErrMissing  = errors.New("the counter does not exist")
	ErrOverflow = errors.New("past the range of int64")
)

var (
	errNoClient    = errs.Invalid("the handle does not come from a Client")
	errBeyondClock = errs.Invalid("the IDs are microseconds since 1970, and the one to start from lies beyond Redis's clock; " +
		"a new name counts only with Start or MustExist, and without ClockFloor")
	errTooSparse = errs.Invalid("a new name follows Redis's clock, for which Step times Stripes must be at most %d; "+
		"Start makes it count", microsPerSecond)
	errExpiring = errs.Invalid("the key has a TTL, which a generator's counter must not have")
	errForeign  = errs.Invalid("the key holds another kind of value")
)

// invalidatesCache reports whether err says that Redis no longer backs the IDs reserved earlier.
func invalidatesCache(err error) bool {
	return errors.Is(err, ErrRewound) || errors.Is(err, ErrMissing) || errors.Is(err, ErrConflict) ||
		errors.Is(err, errExpiring) || errors.Is(err, errForeign)
}
