// Package history has only tests. They run several clients under seeded faults, record holds,
// tokens, IDs and latch calls, and check the record against leash's promises.
// docs/history-check.md describes the method.
package history
