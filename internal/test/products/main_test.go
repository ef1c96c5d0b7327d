package products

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
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	leaktest.Main(m)
}

const (
	// patience bounds a wait for something that must happen.
	patience = 30 * time.Second
	// forever outlasts every test. As a lease, it proves that a free lock was released and did not expire.
	forever = time.Hour
	// shortLease is as short as a busy machine can be trusted to renew.
	shortLease = 3 * time.Second
	// crowdLease is for hundreds of holds at once, each renewed by a call of its own through a proxy in this process.
	crowdLease = 3 * shortLease
)

// fixture is one test's view of a product.
type fixture struct {
	*testing.T
	ctx context.Context
	url string
}

func newFixture(t *testing.T, url string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return &fixture{T: t, ctx: ctx, url: url}
}

// client stands for a process. Unless told otherwise, it does not renew within a test.
func (f *fixture) client(opts ...leash.Option) *leash.Client {
	f.Helper()
	c, err := leash.Open(f.url, append([]leash.Option{leash.WithLogger(nil), leash.WithLease(forever)}, opts...)...)
	f.ok(err)
	f.Cleanup(func() { f.ok(c.Close()) })
	return c
}

func (f *fixture) lock(l leash.Locker) *leash.Hold {
	f.Helper()
	hold, err := l.Lock(f.ctx)
	f.ok(err)
	return hold
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("unexpected error: %v", err)
	}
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

// errorOf drops a result that the test does not need.
func errorOf[T any](_ T, err error) error { return err }
