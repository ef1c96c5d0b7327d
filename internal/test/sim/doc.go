// Package sim has only tests. They run the real engine in virtual time, with the real kinds' rules, on a backend in memory that follows docs/format.md.
//
// A round has one seed, 1 to 4 clients and 1,000 arrivals. The seed picks a lock, Fair lock, read-write lock, semaphore,
// multi-lock or latch, with its options, timeouts, nesting and weather:
//
//	calm     no faults, but delays vary, so calls overtake each other
//	lossy    requests, replies and messages are lost, or up to 100 ms late; a hand-off's may come again
//	pausing  one client sends and hears nothing for up to two leases, while its timers run
//	stormy   losses, delays of up to two leases, a pause in every client, and extensions that are held up
//
// The checker objects if:
//
//   - two conflicting holds are live, a token does not rise, or a caller passes a shut latch;
//   - a hold is live with less than the margin left of its lease in the backend;
//   - a hold with no time limit is lost, in calm or lossy weather;
//   - a grant or queue entry expires with no fault to explain it, or anything remains after the round;
//   - a waiter asks ten times in quick succession while nothing changes;
//   - a caller waits 20 round trips for a free lock in calm weather, or 3 s behind a paused client's entries;
//   - a client has callers for many rounds of the queue, and none is served;
//   - an overloaded lock makes under 70% of one sale per work and two round trips;
//   - the backend is told a wrong depth, or a nested Unlock takes time under LocalReentry;
//   - an error has no cause, or comes long after the caller's time.
//
// Starving and the rate are checked in calm rounds of one name whose callers have equal options, and starving not for Fair.
//
// An operation is a call or an Unlock. To replay a round, give its -seed, -operations 1 and -count 100.
// The benchmarks time serving, cancelling and refusing a waiter, and admitting a sibling, among 1,000 and among 100,000.
package sim
