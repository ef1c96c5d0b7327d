package engine

import (
	"time"

	"github.com/leash/leash/scripts"
)

// Kind is a kind of lock: its scripts and its rules. docs/architecture.md gives the calling
// convention that the scripts of all kinds share.
type Kind struct {
	// Name is shown in errors and events.
	Name string
	// Layout names what the key looks like. Only kinds of one layout can share a name.
	Layout string

	Acquire, Release, Renew *scripts.Script
	// Recount writes the depth of a grant. A kind without it is not reentrant.
	Recount *scripts.Script
	// OwnerSuffix ends the owner of each grant.
	OwnerSuffix string
	// Channel names where Java announces a release, if Java shares this kind.
	Channel func(key string) string
	// LongestLease, if set, caps what one renewal may be trusted for.
	LongestLease time.Duration

	Sharing Sharing
	// KeepsLeases is true if the scripts need the side key that holds a deadline for each holder.
	KeepsLeases bool
	// Fair and Fenced say whether the options of those names fit.
	Fair, Fenced bool
	// Joining is the kind by which an importer re-enters, if a hold can be exported.
	Joining *Kind
}

// Sharing says who may hold a kind of lock together.
type Sharing int

const (
	// Exclusive admits one owner.
	Exclusive Sharing = iota
	// Shared admits all who wait for it at once, as readers or a latch do.
	Shared
	// Counted admits as many as there are permits. Locking again takes another.
	Counted
	// Joined admits an importer beside its exporter.
	Joined
)
