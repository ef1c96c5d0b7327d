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

	"github.com/leash/leash/internal/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestIdleSequencesAreEvictedButAHandleKeepsItsMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := miniredis.NewMiniRedis()
		defer server.Close()
		connection := link.New(link.Config{Outage: time.Second, Silence: time.Hour, Options: rueidis.ClientOption{
			InitAddress: []string{"memory:6379"},
			DialCtxFn:   func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) { return server.Dial() },
		}})
		defer connection.Close()
		pool := NewPool(Config{Link: connection})
		defer pool.Close()

		kept := pool.Generator("kept", &Options{})
		if _, err := kept.Next(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * sweepEvery)
		for i := range 3 * remembered {
			if _, err := pool.Generator(strconv.Itoa(i), &Options{}).NextN(t.Context(), 0); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(3 * sweepEvery)

		pool.mu.RLock()
		left, keptLeft := len(pool.sequences), pool.sequences[kept.identity] != nil
		pool.mu.RUnlock()
		if left != remembered || keptLeft {
			t.Errorf("%d sequences are left, want %d; the oldest among them: %v", left, remembered, keptLeft)
		}
		server.FlushAll()
		if _, err := kept.Next(t.Context()); !errors.Is(err, ErrRewound) {
			t.Errorf("got %v, want ErrRewound", err)
		}
	})
}
