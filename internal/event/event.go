// Package event carries what the library reports to an observer.
package event

import (
	"context"
	"time"
)

// The operations that are reported. Package leash documents them.
const (
	Acquire = "acquire"
	Release = "release"
	Lost    = "lost"
	Renew   = "renew"
	Reserve = "reserve"
)

// Event has the fields of leash.Event.
type Event struct {
	Op       string
	Kind     string
	Name     string
	Start    time.Time
	Duration time.Duration
	Err      error
}

// Observer receives events. Nil means that nobody listens.
type Observer func(context.Context, Event)

// Report tells the observer of an operation that began at start and has just ended.
// It runs the user's code, so the caller must hold no lock.
func (o Observer) Report(ctx context.Context, op, kind, name string, start time.Time, err error) {
	if o != nil {
		o(ctx, Event{Op: op, Kind: kind, Name: name, Start: start, Duration: time.Since(start), Err: err})
	}
}
