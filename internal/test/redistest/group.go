package redistest

import (
	"slices"
	"testing"
)

// liveAmong returns the servers that are neither dead nor paused.
func liveAmong(servers []*Server) []*Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !s.live() })
}

// awaitAny waits until one of servers meets cond, and returns it.
func awaitAny(tb testing.TB, what string, servers []*Server, cond func(*Server) bool) *Server {
	tb.Helper()
	var i int
	Eventually(tb, what, func() bool {
		i = slices.IndexFunc(servers, cond)
		return i >= 0
	})
	return servers[i]
}

// allLive reports whether some of servers are live, and all those meet cond.
func allLive(servers []*Server, cond func(*Server) bool) bool {
	live := liveAmong(servers)
	return len(live) > 0 && !slices.ContainsFunc(live, func(s *Server) bool { return !cond(s) })
}
