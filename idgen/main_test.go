package idgen_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMain(m *testing.M) { Main(m) }

type options = []idgen.Option

// sixteenDigits is below every ID that follows a real clock, and above every one that these tests count up to.
const sixteenDigits = 1e15

// counts asks for small numbers.
var counts = idgen.Start(1)

// andKvrocks adds a server whose TTLs have quirks.
var andKvrocks = []Setup{Miniredis, Standalone, Kvrocks}

// inFakeTime starts at midnight on 1 January 2000, UTC. The server's clock is the fake one too.
func inFakeTime(t *testing.T, test func(*Virtual)) { InVirtualTime(t, "in fake time", test) }

type source[T any] interface {
	Next(context.Context) (T, error)
}

// draw may be called from any goroutine. After an error it returns zeros.
func draw[T any](tb testing.TB, from source[T], count int) []T {
	tb.Helper()
	all, ctx := make([]T, count), tb.Context()
	for i := range all {
		var err error
		all[i], err = from.Next(ctx)
		if err != nil {
			tb.Errorf("draw %d: %v", i, err)
			break
		}
	}
	return all
}

func next[T any](tb testing.TB, from source[T]) T {
	tb.Helper()
	return draw(tb, from, 1)[0]
}

// together runs work for 0 to count-1 at once, and joins the results.
func together[T any](count int, work func(i int) []T) []T {
	results := make([][]T, count)
	start := make(chan struct{})
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { <-start; results[i] = work(i) })
	}
	close(start)
	all.Wait()
	return slices.Concat(results...)
}

func wantUnique[T int64 | string](tb testing.TB, ids []T) {
	tb.Helper()
	sorted := slices.Clone(ids)
	slices.Sort(sorted)
	wantRising(tb, sorted)
}

func wantRising[T int64 | string](tb testing.TB, ids []T) {
	tb.Helper()
	for i := 1; i < len(ids); i++ {
		if ids[i] <= ids[i-1] {
			tb.Fatalf("%v follows %v", ids[i], ids[i-1])
		}
	}
}

// drawUntilError uses up a cache.
func drawUntilError(tb testing.TB, from *idgen.Generator) ([]int64, error) {
	var ids []int64
	for range 10_000 {
		id, err := from.Next(tb.Context())
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// onEachInTurn is OnEach with no other test beside it. A stripe that takes 150 ms is passed over,
// and that time is too short for a miniredis that shares its cores.
func onEachInTurn(t *testing.T, test func(*Fixture)) {
	for _, setup := range SingleServers {
		t.Run(setup.Name, func(t *testing.T) { test(setup.New(t)) })
	}
}
