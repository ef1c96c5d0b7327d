// Package overload tests that a lock with more callers than it can serve goes on at its full rate. Callers beyond that time out,
// hear the true reason, and cost the rest nothing. Each client gets an even share.
package overload
