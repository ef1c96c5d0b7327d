package task

import (
	"math/rand/v2"
	"time"
)

// Backoff returns the pause after so many failures in a row: from 5 ms up to half a second.
func Backoff(failures int) time.Duration {
	ceiling := min(5*time.Millisecond<<min(failures, 7), 500*time.Millisecond)
	return ceiling/2 + rand.N(ceiling/2) //nolint:gosec // jitter
}
