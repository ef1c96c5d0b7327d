package engine

import (
	"math/bits"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/watchdog"
)

// The range of a lease. Redis counts in milliseconds, and the margin must be worth one.
const (
	shortestLease = 10 * time.Millisecond
	LongestLease  = 100 * 365 * 24 * time.Hour
)

// OptionSet is a set of the lock options.
type OptionSet uint16

// The lock options, in the order of optionNames.
const (
	OptMaxWait OptionSet = 1 << iota
	OptMaxWaiters
	OptFixedLease
	OptMaxHold
	OptRecheckEvery
	OptFair
	OptFenced
	OptRedissonTokens
	OptPermits
	OptResizable

	OptsOfAnyLock = OptMaxWait | OptMaxWaiters | OptFixedLease | OptMaxHold | OptRecheckEvery
	OptsOfFencing = OptFenced | OptRedissonTokens
)

var optionNames = []string{"MaxWait", "MaxWaiters", "FixedLease", "MaxHold", "RecheckEvery", "Fair", "Fenced", "RedissonTokens", "Permits", "Resizable"}

// Options are what the lock options of package mutex set.
type Options struct {
	Given      OptionSet
	Keep       time.Duration // Keep is how long a once keeps its result.
	MaxWait    time.Duration // MaxWait and MaxWaiters are 0 for no limit.
	MaxWaiters int
	NoWait     bool // NoWait and NoWaiters say that those two options were given as 0.
	NoWaiters  bool
	FixedLease time.Duration
	MaxHold    time.Duration
	Recheck    time.Duration
	Fencing    backend.Fencing
	Fair       bool
	Total      int // Total is a semaphore's number of permits.
	Permits    int // Permits is how many of those one hold takes, where 0 means one.
	Resizable  bool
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

// Total is the option that gives a semaphore its number of permits.
func Total(permits int) func(*Options) {
	return func(o *Options) {
		o.Total = permits
		if permits < 1 || permits > 1<<30 {
			o.Err = errs.Invalid("permits must be from 1 to %d, not %d", 1<<30, permits)
		}
	}
}

// Keep is the option that says how long a once keeps its result. That must outlast a waiter who has missed its wake-up.
func Keep(d time.Duration) func(*Options) {
	return func(o *Options) {
		o.Keep = d
		if d < 3*Heartbeat || d > LongestLease {
			o.Err = errs.Invalid("the time to keep a result must be from %v to 100 years, not %v", 3*Heartbeat, d)
		}
	}
}

func (o *Options) check(kind *Kind) error {
	if unfit := o.Given &^ kind.Fits; unfit != 0 {
		return errs.Invalid("%s does not fit %s", optionNames[bits.TrailingZeros16(uint16(unfit))], errs.Indefinite(kind.Name))
	}
	return o.Err
}

func (o *Options) neverWaits() bool { return o.NoWait || o.NoWaiters }

func (o *Options) waitUntil(start time.Time) time.Time {
	if o.MaxWait == 0 {
		return time.Time{}
	}
	return start.Add(min(o.MaxWait, LongestLease))
}

// terms are what a grant is made on. It can serve any waiter whose terms are equal.
type terms struct {
	lease     watchdog.Terms
	fencing   backend.Fencing
	permits   int
	resizable bool
}

// plain reports whether a grant on these terms may serve one caller after another.
func (t terms) plain() bool { return t.lease.Limit == 0 && t.fencing == backend.Unfenced }

// impassable reports whether later callers of a semaphore must wait behind one with these terms.
func (t terms) impassable() bool { return t.permits > 1 || t.resizable }

func (o *Options) terms(kind *Kind, length time.Duration) terms {
	lease := watchdog.Terms{Length: length}
	if o.FixedLease > 0 {
		lease = watchdog.Terms{Length: o.FixedLease, Limit: o.FixedLease - watchdog.Margin(o.FixedLease)}
	}
	if o.MaxHold > 0 && (lease.Limit == 0 || o.MaxHold < lease.Limit) {
		// The holder has the whole of MaxHold, so the margin comes on top.
		lease = watchdog.Terms{Length: min(lease.Length, o.MaxHold+watchdog.Margin(o.MaxHold+o.MaxHold/9)), Limit: o.MaxHold}
	}
	if kind.LongestLease > 0 {
		lease.Length = min(lease.Length, kind.LongestLease)
	}
	t := terms{lease, o.Fencing, max(o.Permits, 1), o.Resizable}
	if kind.AlwaysFenced {
		t.fencing = backend.ClockTokens
	}
	return t
}
