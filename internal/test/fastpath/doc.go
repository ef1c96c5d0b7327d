// Package fastpath tests the short cuts on real servers: hand-off, wake-ups in the shard, combining and local re-entry.
package fastpath
