package engine

import (
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/watchdog"
)

// The range of a lease. Redis counts in milliseconds, and the margin must be worth one.
const (
	shortestLease = 10 * time.Millisecond
	LongestLease  = 100 * 365 * 24 * time.Hour
)

// Fencing says where fencing tokens come from. The scripts read these values.
type Fencing string

// The sources of tokens.
const (
	Unfenced       Fencing = ""
	ClockTokens    Fencing = "clock"
	RedissonTokens Fencing = "redisson"
)

// Options are what the lock options of package mutex set.
type Options struct {
	MaxWait    time.Duration // 0 for no limit
	MaxWaiters int           // 0 for no limit
	FixedLease time.Duration
	MaxHold    time.Duration
	Recheck    time.Duration
	Fencing    Fencing
	NoWait     bool // MaxWait(0)
	NoWaiters  bool // MaxWaiters(0)
	Fair       bool
	// Err is set by an option whose value is bad.
	Err error
}

// CheckLease refuses a duration that cannot be a lease.
func CheckLease(option string, d time.Duration) error {
	if d < shortestLease || d > LongestLease {
		return errs.Invalid("%s(%v) must be from %v to 100 years", option, d, shortestLease)
	}
	return nil
}

func (o *Options) check(kind *Kind) error {
	switch {
	case o.Fair && !kind.Fair:
		return errs.Invalid("Fair fits GetLock only")
	case o.Fencing != Unfenced && !kind.Fenced:
		return errs.Invalid("fencing tokens fit GetLock, GetMutex and GetMultiLock only")
	}
	return o.Err
}

func (o *Options) neverWaits() bool { return o.NoWait || o.NoWaiters }

// plain reports whether a grant made for these options may serve another caller's turn.
func (o *Options) plain() bool {
	return !o.Fair && o.Fencing == Unfenced && o.FixedLease == 0 && o.MaxHold == 0
}

func (o *Options) terms(kind *Kind, lease time.Duration) watchdog.Terms {
	terms := watchdog.Terms{Length: lease}
	if o.FixedLease > 0 {
		terms = watchdog.Terms{Length: o.FixedLease, Limit: o.FixedLease - watchdog.Margin(o.FixedLease)}
	}
	if o.MaxHold > 0 && (terms.Limit == 0 || o.MaxHold < terms.Limit) {
		// The holder has the whole of MaxHold, so the margin comes on top.
		terms = watchdog.Terms{Length: min(terms.Length, o.MaxHold+watchdog.Margin(o.MaxHold+o.MaxHold/9)), Limit: o.MaxHold}
	}
	if kind.LongestLease > 0 {
		terms.Length = min(terms.Length, kind.LongestLease)
	}
	return terms
}
