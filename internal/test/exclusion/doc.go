// Package exclusion tests that a lock never has two unrelated holders at once: between processes, and while Redis restarts,
// fails over or moves a slot. It also tests the two remedies for what Redis can lose, which are fencing tokens and WithReplicaAck.
// docs/safety.md states the outcomes.
package exclusion
