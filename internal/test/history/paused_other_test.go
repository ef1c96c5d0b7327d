//go:build !unix

package history

import "context"

// sleeper needs SIGSTOP, so here there is none.
type sleeper struct{}

func (*run) startSleeper() *sleeper       { return nil }
func (*round) pauseHolds(context.Context) {}
func beSleeper([]string) error            { return nil }
