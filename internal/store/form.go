package store

import (
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/scripts"
)

// Form is how one kind of lock lies in Redis. docs/architecture.md gives the convention that its scripts follow.
type Form struct {
	// Layout names what the key looks like. Only forms of one layout can share a name.
	Layout string

	Acquire *scripts.Script
	// Release, Renew and Recount are nil for what is never held, and Recount for what is not reentrant.
	Release, Renew, Recount *scripts.Script

	// Keys returns the KEYS of Acquire and Release: the key itself, and its side keys.
	Keys func(key string, depth int) []string
	// SideKeysOptional is true if Acquire excludes with its first key alone, as it must while the slot migrates.
	SideKeysOptional bool
	// RenewsLeases is true if Renew takes the third key too, which holds a deadline for each holder.
	RenewsLeases bool
	// Args appends what Acquire takes after the owner, the lease and the place.
	Args func(args []string, o *Owner, ask Ask) []string
	// Objection explains a reason in Acquire's reply that only this form gives.
	Objection func(reason string, number int64, ask Ask) error

	// Heir says what a release may write a waiter into.
	Heir Heir

	// Downgrade, if set, turns a holder into one of a weaker form.
	Downgrade *scripts.Script
	// HasRounds is true if a refusal tells when the key was last open.
	HasRounds bool

	// OwnerSuffix ends the name of each owner.
	OwnerSuffix string
	// JavaChannel names where Redisson announces a release, if it shares this form.
	JavaChannel func(key string) string
	// HoldKeys is true if Java knows a live holder by keys of its own. Acquire, Renew and Recount are told last whether to keep them.
	HoldKeys bool
	// Herald names where Release tells those who watch the key, in place of Java.
	Herald func(key string) string
	// OwnChannel names where its waiters listen, if they are not called by name.
	OwnChannel func(key string) string
}

// WithQueue is Keys for a form whose only side key is its queue.
func WithQueue(key string, _ int) []string { return []string{key, keys.Queue(key)} }

// Alone is Keys for a form that has no side key.
func Alone(key string, _ int) []string { return []string{key} }

// DetailArgs is Args for a form that takes the call's Detail.
func DetailArgs(args []string, _ *Owner, ask Ask) []string { return append(args, ask.Detail) }

// FencingArgs is Args for a form that gives tokens, and whose waiters may have places of their own.
func FencingArgs(args []string, _ *Owner, ask Ask) []string {
	return append(append(args, string(ask.Fencing)), ask.Leaving...)
}

// Fencing says where fencing tokens come from. The scripts read these values.
type Fencing string

// The sources of tokens.
const (
	Unfenced       Fencing = ""
	ClockTokens    Fencing = "clock"
	RedissonTokens Fencing = "redisson"
)
