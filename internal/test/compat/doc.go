// Package compat has only tests. They check that data stored by each format version opens, and that the last release's
// held locks exclude today's and the reverse. They need redis-server, git, tar and the commits of those versions.
package compat
