package fastpath

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/leaktest"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is no guide. The command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	leaktest.Main(m)
}

// patience bounds a wait for something that must happen.
const patience = 20 * time.Second

type fixture struct {
	*testing.T
	ctx  context.Context
	late bool
}

func newFixture(t *testing.T) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return &fixture{T: t, ctx: ctx}
}

// untilInTime repeats a test that calls inTime(false), as a stall of the machine can make it. A fault does so every time.
func untilInTime(t *testing.T, name string, run func(*fixture)) {
	t.Helper()
	for range 6 {
		var f *fixture
		t.Run(name, func(t *testing.T) {
			f = newFixture(t)
			run(f)
		})
		if f == nil || !f.late {
			return
		}
	}
	t.Errorf("%s was late every time", name)
}

func (f *fixture) inTime(ok bool, what string) {
	f.Helper()
	if !ok {
		f.late = true
		f.Skip("late:", what)
	}
}

func (f *fixture) open(url string, opts ...leash.Option) *leash.Client {
	f.Helper()
	return f.adopt(leash.Open(url, append(opts, leash.WithLogger(nil))...))
}

func (f *fixture) adopt(c *leash.Client, err error) *leash.Client {
	f.Helper()
	f.ok(err)
	f.Cleanup(func() { f.ok(c.Close()) })
	return c
}

func (f *fixture) must(hold *leash.Hold, err error) *leash.Hold {
	f.Helper()
	f.ok(err)
	return hold
}

func (f *fixture) ok(err error) {
	f.Helper()
	f.is(err, nil)
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](f *fixture, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("got %v, want %v", got, want)
	}
}

func receive[T any](f *fixture, from <-chan T) T {
	f.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		f.Fatal("nothing happened in time")
		panic("unreachable")
	}
}

func nothing(context.Context) error { return nil }
