// Package redistest runs real Redis or Valkey servers for tests, alone, as a
// cluster or under sentinels, and puts network faults in front of them.
//
// The binary is $LEASH_TEST_SERVER, or else redis-server on PATH. Without one
// a test is skipped, unless $CI is set: then it fails.
//
// Everything listens on loopback and is stopped when the test that started it
// ends. Helpers report trouble to that test with Fatal, so other goroutines
// and subtests that expect a failure should use [Node.Try].
package redistest
