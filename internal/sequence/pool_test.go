package sequence

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/leash/leash/internal/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newPool works under synctest. Its server cannot be reached until up is closed.
func newPool(t *testing.T, up <-chan struct{}) (*Pool, *miniredis.Miniredis) {
	server := miniredis.NewMiniRedis()
	t.Cleanup(server.Close)
	connection := link.New(link.Config{Outage: time.Hour, Silence: time.Hour, Options: rueidis.ClientOption{
		InitAddress: []string{"memory:6379"},
		DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
			select {
			case <-up:
				return server.Dial()
			default:
				return nil, errors.New("down")
			}
		},
	}})
	t.Cleanup(connection.Close)
	pool := NewPool(Config{Link: connection, Log: zap.NewNop()})
	t.Cleanup(pool.Close)
	return pool, server
}

func TestCallersThatGaveUpDoNotPileUpDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := make(chan struct{})
		pool, _ := newPool(t, up)
		ids := pool.Generator("n", &Options{})
		for range 1000 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			if _, err := ids.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			cancel()
		}
		s := ids.allocator.Load()
		s.sequence.mu.Lock()
		queued := len(s.waiters)
		s.sequence.mu.Unlock()
		if queued > 4 {
			t.Errorf("%d callers are queued, and none waits", queued)
		}
		close(up)
		if _, err := ids.Next(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestIdleSequencesAreEvictedButAHandleKeepsItsWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := make(chan struct{})
		close(up)
		pool, server := newPool(t, up)

		var counts Options
		counts.Apply(NewOption(Start, 1))
		kept := pool.Generator("kept", &counts)
		if _, err := kept.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * sweepEvery)
		for i := range 3 * maxIdle {
			if _, err := pool.Generator(strconv.Itoa(i), &Options{}).NextN(t.Context(), 0); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(3 * sweepEvery)

		pool.mu.RLock()
		left, keptLeft := len(pool.sequences), pool.sequences[kept.identity] != nil
		pool.mu.RUnlock()
		if left != maxIdle || keptLeft {
			t.Errorf("%d sequences are left, want %d; the oldest among them: %v", left, maxIdle, keptLeft)
		}
		server.FlushAll()
		if _, err := kept.Next(t.Context()); !errors.Is(err, ErrRewound) {
			t.Errorf("got %v, want ErrRewound", err)
		}
	})
}
