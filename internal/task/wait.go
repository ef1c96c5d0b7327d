package task

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// IsClosed does not wait. It is false for a nil channel.
func IsClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Backoff returns the pause after so many failures in a row: from 5 ms up to half a second.
func Backoff(failures int) time.Duration {
	ceiling := min(5*time.Millisecond<<min(failures, 7), 500*time.Millisecond)
	return ceiling/2 + rand.N(ceiling/2) //nolint:gosec // jitter
}
