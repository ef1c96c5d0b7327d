package main

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

// janitor stands in for a test, so that redistest can start servers for a command.
// Only the main goroutine may use it.
type janitor struct {
	testing.TB // nil: the methods below are all that starting a server needs
	cleanups   []func()
}

func (j *janitor) Helper()          {}
func (j *janitor) Cleanup(f func()) { j.cleanups = append(j.cleanups, f) }

func (j *janitor) Fatal(args ...any) {
	fmt.Fprintln(os.Stderr, "bench:", fmt.Sprint(args...))
	j.sweep()
	os.Exit(1)
}

func (j *janitor) Fatalf(format string, args ...any) { j.Fatal(fmt.Sprintf(format, args...)) }
func (j *janitor) Skipf(format string, args ...any)  { j.Fatalf(format, args...) }

func (j *janitor) sweep() {
	cleanups := j.cleanups
	j.cleanups = nil // a cleanup may call Fatal
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
