// Package idgen hands out IDs and order numbers from Redis, and offers a shared int64.
// The handles come from a leash.Client, and are safe for concurrent use.
//
// An ID is never handed out twice while Redis keeps its data. There are gaps: a client reserves a block
// of IDs at a time, and what it has not used when it stops is lost. Unless they are striped, IDs rise
// within one client for the same options, and across clients only with Block(1).
//
// If Redis loses data, a client fails with [ErrRewound] when it finds the counter lower than it has seen it.
// Any other client, new or old, repeats IDs. [MustExist] guards against a counter that is gone, and [ClockFloor]
// against a stale one too. Order numbers always have that floor.
package idgen

import "github.com/leash/leash/internal/sequence"

// Errors for use with errors.Is, beside those of package leash.
var (
	// ErrConflict means that the name has another step, stripe count, floor or format,
	// or is a plain counter that [Generator.AdvanceTo] has not adopted.
	ErrConflict = sequence.ErrConflict
	// ErrRewound means that the counter is lower than this client has seen it: Redis lost data.
	// [Generator.AdvanceTo] mends it.
	ErrRewound = sequence.ErrRewound
	// ErrMissing means that [MustExist] found no counter. [Generator.AdvanceTo] creates it.
	ErrMissing = sequence.ErrMissing
	// ErrOverflow means that the result would not fit an int64. Nothing has changed.
	ErrOverflow = sequence.ErrOverflow
)
