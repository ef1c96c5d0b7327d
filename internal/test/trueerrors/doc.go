// Package trueerrors tests that leash tells the truth about what went wrong. ErrUnavailable means that Redis failed or is silent,
// ErrNotAcquired that Redis answered and the lock was held, and a context's own error comes back bare.
// The log, the events and Holds must be as true as the errors.
package trueerrors
