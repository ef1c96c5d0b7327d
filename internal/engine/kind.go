package engine

import (
	"time"

	"github.com/leash/leash/internal/store"
)

// Kind is a kind of lock: its rules, and its form in the store.
type Kind struct {
	// Name is shown in errors and events.
	Name string
	Form *store.Form

	// Sole is true if a grant proves that nobody else holds the key.
	Sole bool
	// Turns is true if a grant may pass from one local caller to the next.
	Turns bool
	// Many is true if one attempt can win a grant for each of several waiters.
	Many bool
	// Nesting says what a call does whose context holds the key already.
	Nesting Nesting
	// LongestLease, if set, caps what one renewal may be trusted for.
	LongestLease time.Duration
	// Fits are the options that it takes. AlwaysFenced gives it tokens without one.
	Fits         OptionSet
	AlwaysFenced bool
	// Exports is true if a hold can be exported. Joining is the kind by which an importer then enters.
	Exports bool
	Joining *Kind
	// Weaker is the kind to which a hold can be downgraded, if any. It must have a LongestLease.
	Weaker *Kind
}

// Nesting is a rule for a call inside a hold.
type Nesting int

const (
	// Competes takes another grant, as a stranger would.
	Competes Nesting = iota
	// Deadlocks refuses the call.
	Deadlocks
	// TakesTurns re-enters, one sibling at a time.
	TakesTurns
	// Shares re-enters beside the siblings that share.
	Shares
)
