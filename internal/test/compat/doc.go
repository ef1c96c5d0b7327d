// Package compat has only tests. They run the first release beside today's build, on the same locks
// and sequences, on one server and on a Cluster. They need redis-server, git and the release's commit.
//
// Both sides run testdata/peer, which may therefore use the first release's API only. The first release
// runs it in a child process, and today's build in the test's own. A test reaches a later option or call
// by adding it to peer.Options or peer.Ops in an init function, which changes today's side alone.
package compat
