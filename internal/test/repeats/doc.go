// Package repeats tests that a step whose reply is lost is safe to send again: acquire, re-enter and release take effect once.
// A call that is not safe to repeat is sent once, and reports an unknown outcome. Package leases tests the repeat of a renewal.
package repeats
