package harness

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
)

// VirtualPassword is the password of the server in virtual time, which no log may show.
const VirtualPassword = "open-sesame"

// Virtual is a fixture in virtual time, on a miniredis whose keys never expire, with a network that the test can break.
type Virtual struct {
	*Fixture
	Mini *miniredis.Miniredis
	// Subject is the client under test. Logs has its log, and LastFailure its last failed call for a lock or a permit.
	Subject     *leash.Client
	Logs        *observer.ObservedLogs
	LastFailure atomic.Pointer[leash.Event]
	// Delay is added to each write, in nanoseconds.
	Delay atomic.Int64

	refuses, isMute atomic.Bool
	sockets         sync.Map
}

// InVirtualTime runs a subtest in a synctest bubble. Its clients have leash's default options.
func InVirtualTime(t *testing.T, name string, test func(*Virtual)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) }) // rueidis takes a moment to leave a broken connection
			v := &Virtual{Fixture: At(t, "redis://:"+VirtualPassword+"@memory:6379"), Mini: miniredis.NewMiniRedis()}
			v.Mini.RequireAuth(VirtualPassword)
			t.Cleanup(v.Mini.Close)
			v.Ctx, v.Options, v.Dial = t.Context(), nil, v.dial
			logger, logs := RecordLog()
			v.Subject, v.Logs = v.Client(logger, leash.WithObserver(v.observe)), logs
			// This runs before the clients are closed. Virtual time stops for good if the last Close waits for an earlier one,
			// on a mutex, or for a delayed write, because rueidis spins.
			defer t.Cleanup(func() {
				v.Delay.Store(0)
				Pass(2 * time.Second)
			})
			test(v)
		})
	})
}

func (v *Virtual) observe(_ context.Context, e leash.Event) {
	if (e.Op == "acquire" || e.Op == "permit") && e.Err != nil {
		v.LastFailure.Store(&e)
	}
}

// Pass lets virtual time go by.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Outages each start or end one way for Redis to fail.
var Outages = map[string]func(v *Virtual, down bool){
	"refused": func(v *Virtual, down bool) {
		v.refuses.Store(down)
		v.cut()
	},
	"black hole": func(v *Virtual, down bool) {
		v.isMute.Store(down)
		if !down {
			v.cut()
		}
	},
	"loading": func(v *Virtual, down bool) { v.Mini.SetError(map[bool]string{true: "LOADING the dataset"}[down]) },
}

func (v *Virtual) dial(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	if v.refuses.Load() {
		return nil, errors.New("connection refused")
	}
	conn, err := v.Mini.Dial()
	s := &socket{Conn: conn, server: v}
	v.sockets.Store(s, nil)
	return s, err
}

// cut breaks every connection.
func (v *Virtual) cut() {
	for conn := range v.sockets.Range {
		_ = conn.(net.Conn).Close()
	}
}

// socket delays what is written, or drops it while the server is mute.
type socket struct {
	net.Conn
	server *Virtual
	closed atomic.Bool
}

func (s *socket) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}

func (s *socket) Write(p []byte) (int, error) {
	if s.server.isMute.Load() && !s.closed.Load() {
		return len(p), nil
	}
	time.Sleep(time.Duration(s.server.Delay.Load()))
	return s.Conn.Write(p)
}

// Logged requires that the log has one line for each snippet and no other, and returns their fields.
func Logged(t testing.TB, logs *observer.ObservedLogs, snippets ...string) (fields []map[string]any) {
	t.Helper()
	if logs.Len() != len(snippets) {
		t.Fatalf("the log has %v, want %q", logs.All(), snippets)
	}
	for _, snippet := range snippets {
		found := logs.FilterMessageSnippet(snippet).All()
		if len(found) != 1 {
			t.Fatalf("the log has %v, want %q once", logs.All(), snippet)
		}
		fields = append(fields, found[0].ContextMap())
	}
	return fields
}
