package redistest

import (
	"testing"
	"time"
)

// patience is long because it only runs out in a test that is failing anyway.
const patience = 30 * time.Second

// Eventually polls cond until it holds, and fails the test after 30 seconds.
// what completes the sentence "timed out waiting for".
func Eventually(tb testing.TB, what string, cond func() bool) {
	tb.Helper()
	if !poll(cond) {
		tb.Fatalf("timed out after %v waiting for %s", patience, what)
	}
}

// poll reports whether cond came to hold in time.
func poll(cond func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
