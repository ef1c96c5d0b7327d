// Package leaktest checks that the tests of a package that uses a Cluster leave no goroutine.
package leaktest

import (
	"testing"

	"go.uber.org/goleak"
)

// Main runs the tests, and fails if a goroutine outlives them.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m,
		// rueidis leaves these timers running for up to 5 s after a Cluster client closes.
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*call).DelayDo.func1"),
		goleak.IgnoreAnyFunction("github.com/redis/rueidis.(*clusterClient)._refresh.func2"))
}
