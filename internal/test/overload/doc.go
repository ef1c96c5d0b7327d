// Package overload tests the promises on real servers, with more callers than a lock can serve and a network in between.
// It uses the public API only.
package overload
