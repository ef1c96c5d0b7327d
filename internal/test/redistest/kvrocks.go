package redistest

import "testing"

const kvrocksEnv = "LEASH_TEST_KVROCKS"

// StartKvrocks runs Apache Kvrocks, with its default settings, until the test ends.
// The binary is $LEASH_TEST_KVROCKS, or else kvrocks on the path.
func StartKvrocks(tb testing.TB) *Server {
	tb.Helper()
	return startBinary(tb, requireProgram(tb, "kvrocks", kvrocksEnv), []string{"--config"}, nil, func(s *Server) []string {
		return []string{"dir " + s.dir, "log-dir stdout"}
	})
}
