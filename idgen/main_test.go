package idgen_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/leaktest"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

type options = []idgen.Option

// sixteenDigits is below every ID that follows a real clock, and above every one that these tests count up to.
const sixteenDigits = 1e15

// counts asks for small numbers.
var counts = idgen.Start(1)

func open(tb testing.TB, url string, opts ...leash.Option) *leash.Client {
	tb.Helper()
	client, err := leash.Open(url, append(opts, leash.WithLogger(zap.NewNop()))...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func onEachServer(t *testing.T, test func(t *testing.T, url string, admin *redistest.Node)) {
	t.Run("miniredis", func(t *testing.T) {
		server := miniredis.RunT(t)
		test(t, "redis://"+server.Addr(), redistest.Dial(t, server.Addr()))
	})
	t.Run("real", func(t *testing.T) {
		server := redistest.Start(t)
		test(t, server.URL(), server.Node)
	})
}

// inFakeTime starts at midnight on 1 January 2000, UTC. The server's clock is the fake one too.
func inFakeTime(t *testing.T, test func(t *testing.T, server *miniredis.Miniredis, connect func(...leash.Option) *leash.Client)) {
	synctest.Test(t, func(t *testing.T) {
		server := miniredis.NewMiniRedis()
		t.Cleanup(server.Close)
		test(t, server, func(opts ...leash.Option) *leash.Client {
			client, err := leash.New(rueidis.ClientOption{
				InitAddress: []string{"memory:6379"},
				DialCtxFn:   func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) { return server.Dial() },
			}, append(opts, leash.WithLogger(zap.NewNop()))...)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = client.Close() })
			return client
		})
	})
}

type source[T any] interface {
	Next(context.Context) (T, error)
}

// draw may be called from any goroutine. After an error it returns zeros.
func draw[T any](tb testing.TB, from source[T], count int) []T {
	tb.Helper()
	all, ctx := make([]T, count), tb.Context()
	for i := range all {
		var err error
		if all[i], err = from.Next(ctx); err != nil {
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

func wantEqual[T comparable](tb testing.TB, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("got %v, want %v", got, want)
	}
}

// wantErr with a nil want demands success.
func wantErr(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got error %v, want %v", got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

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
