// Package cleanup tests that nothing is left behind. A Lock that fails or is cancelled leaves no key, queue entry or goroutine,
// and a grant that comes too late is released, or at worst expires. Close and Shutdown free what they can, and return in time.
package cleanup
