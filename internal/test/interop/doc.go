// Package interop tests leash against the real Redisson, which the Java program in peer drives.
//
//	go test -tags interop ./internal/test/interop/
//
// The tests need a JDK of version 17 or later, Maven and redis-server 7 or later. They build the peer
// in the user's cache directory. Without the tag there are no tests.
package interop
