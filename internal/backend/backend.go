// Package backend is the interface between the engine and the place where locks are kept.
package backend

import "time"

// Waiter is told when to ask again. Its methods are called with no mutex of the Backend's held, and must do no I/O.
type Waiter interface {
	Wake()
	HandedOff(HandOff)
}

// HandOff says that a release has written a waiter in as the holder.
type HandOff struct {
	Owner string
	// Attempt is the one that set the deadline of the waiter's queue entry, which is now that of its lease.
	Attempt int
	// Busy is for how long the lock has not been free.
	Busy time.Duration
}
