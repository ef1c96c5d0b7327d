// Package scale tests that nothing piles up and nothing is quadratic. The cost of a call, in round trips, connections, goroutines,
// keys and Redis's time, does not grow with the number of waiters, holders or names. The batches and the local re-entry
// that save round trips must keep every other promise too.
//
// The tests with large crowds are not parallel, because they would starve the rest.
package scale
