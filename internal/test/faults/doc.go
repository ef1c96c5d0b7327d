// Package faults holds no code. Its tests put leash, through its public API, in front of real servers
// that lose replies, refuse commands, restart, fail over and move slots. docs/safety.md states the outcomes.
package faults
