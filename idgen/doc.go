// Package idgen hands out IDs and order numbers from Redis, and offers a shared int64.
// The handles come from a leash.Client, and are safe for concurrent use.
//
// There are two kinds of ID. A new name follows Redis's clock: its IDs are microseconds, have 16 digits, and are never
// handed out twice, whatever Redis loses. [Start] or [MustExist] makes a new name count instead: its IDs are small,
// and only as durable as the server. A name keeps the kind that is stored. Order numbers always follow the clock.
//
// There are gaps: a client reserves a block of IDs at a time, and what it has not used when it stops is lost.
// Unless they are striped, IDs rise within one client for the same options, and across clients only with Block(1).
package idgen

import "github.com/leash/leash/internal/sequence"

// Errors for use with errors.Is, beside those of package leash.
var (
	// ErrConflict means that the name has another step, stripe count or format, counts although [ClockFloor] was given,
	// or is a plain counter that [Generator.AdvanceTo] has not adopted.
	ErrConflict = sequence.ErrConflict
	// ErrRewound means that a client found a counted sequence lower than it had seen it: Redis lost data. That is recorded
	// in Redis, and every client gets this error until [Generator.AdvanceTo] reaches the height in its message.
	ErrRewound = sequence.ErrRewound
	// ErrMissing means that [MustExist] found no counter. [Generator.AdvanceTo] creates it.
	ErrMissing = sequence.ErrMissing
	// ErrOverflow means that the result would not fit an int64. Nothing has changed.
	ErrOverflow = sequence.ErrOverflow
)
