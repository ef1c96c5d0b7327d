package products

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func (f *fixture) says(err error, words string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.Fatalf("got error %v, want one that says %q", err, words)
	}
}

// withoutRESP3 returns an address that answers HELLO 3 with NOPROTO.
func withoutRESP3(t *testing.T, target string, refused *atomic.Int32) string {
	return startRewriter(t, target, func(command []string) []string {
		if command[0] == "HELLO" && command[1] == "3" {
			refused.Add(1)
			command[1] = "4"
		}
		return command
	})
}

func TestNOPROTOFallsBackToRESP2(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "secret")
	var refused atomic.Int32
	f := newFixture(t, "redis://:secret@"+withoutRESP3(t, server.Addr, &refused))
	a, b := f.client().GetLock("stock"), f.client().GetLock("stock")
	hold := f.lock(a)
	done := f.waitFor(server.Node, "stock", b)
	f.awaitListeners(1, server.Node)
	f.ok(hold.Unlock())
	f.ok(<-done)
	for range 200 { // enough for a direct connection
		f.ok(f.lock(a).Unlock())
	}
	equal(f, refused.Load(), 2)
}

func TestTwemproxyIsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, startRewriter(t, redistest.Start(t).Addr, func(command []string) []string {
		if command[0] == "HELLO" {
			return nil
		}
		return command
	}))
	err := f.client(leash.WithOutageTimeout(shortLease)).Ping(f.ctx)
	f.is(err, leash.ErrUnavailable)
	f.says(err, "twemproxy")
}

// Redis quotes the arguments of a command that it does not know.
func TestServerWithoutAUTHShowsNoPassword(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--rename-command", "AUTH", "")
	for _, query := range []string{"?protocol=2", "?protocol=2&master_set=m&sentinel_password=hunter"} {
		f := newFixture(t, "redis://app:hunter@"+server.Addr+query)
		err := f.client().Ping(f.ctx)
		f.says(err, "AUTH")
		equal(f, strings.Contains(err.Error(), "hunter"), false)
	}
}

// keepBusy returns once the server answers BUSY, which it does for good.
func (f *fixture) keepBusy(server *redistest.Server) {
	conn, err := net.Dial("tcp4", server.Addr)
	f.ok(err)
	f.Cleanup(func() { _ = conn.Close() })
	f.ok(errorOf(io.WriteString(conn, "EVAL 'while true do end' 0\r\n")))
	redistest.Eventually(f, "BUSY", func() bool {
		_, err := server.Try("PING")
		return err != nil && strings.Contains(err.Error(), "BUSY")
	})
}

func TestMasterSetAimedAtABusyDataServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--lua-time-limit", "1")
	f := newFixture(t, server.URL()+"?master_set=m")
	f.keepBusy(server)
	err := f.client().Ping(f.ctx)
	f.is(err, leash.ErrInvalid)
	f.says(err, "not a Sentinel")
}

// The data server is silent while the client connects, and busy when the client has run out of Sentinels.
func TestSilentDataServerAmongTheSentinels(t *testing.T) {
	t.Parallel()
	s, stray := redistest.StartSentinel(t, "secret", ""), redistest.Start(t, "--lua-time-limit", "1")
	proxy := redistest.NewProxy(t, stray.Addr)
	f := newFixture(t, s.URL()+"&addr="+proxy.Addr+"&addr="+s.Servers[0].Addr) // the master refuses the Sentinels' login
	stray.Pause()
	c := f.client()
	f.ok(c.Ping(f.ctx))
	stray.Resume()
	f.keepBusy(stray)
	asked := proxy.Count("SENTINEL")
	for _, sentinel := range s.Sentinels {
		sentinel.Kill()
	}
	redistest.Eventually(f, "the client to try it, and again", func() bool { return asked() > 2 })
	f.ok(c.Ping(f.ctx))
}

func TestSentinelThatWasSilentServesLater(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t, "", "")
	prompt, late := redistest.NewProxy(t, s.Sentinels[0].Addr), redistest.NewProxy(t, s.Sentinels[1].Addr)
	f := newFixture(t, "")
	c, err := leash.New(rueidis.ClientOption{
		InitAddress: []string{late.Addr, prompt.Addr}, Sentinel: rueidis.SentinelOption{MasterSet: "leash"},
		DialCtxFn: func(ctx context.Context, address string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if slices.ContainsFunc(s.Sentinels, func(sentinel *redistest.Server) bool { return sentinel.Addr == address }) {
				return nil, errors.New("the addresses that the Sentinels announce are out of reach")
			}
			return dialer.DialContext(ctx, "tcp4", address)
		},
	}, leash.WithLogger(nil))
	f.ok(err)
	defer func() { f.ok(c.Close()) }()
	late.BlackHole()
	f.ok(c.Ping(f.ctx))
	subscriptions := late.Count("+switch-master")
	late.Heal()
	s.Sentinels[0].Kill()
	redistest.Eventually(f, "the client to follow it", func() bool { return subscriptions() > 0 })
}

func TestServerWithoutWAITIsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redistest.Start(t, "--rename-command", "WAIT", "").URL())
	c := f.client(leash.WithReplicaAck(1, time.Second))
	for _, err := range []error{errorOf(c.GetLock("stock").Lock(f.ctx)), errorOf(c.GetIDGenerator("orders").Next(f.ctx))} {
		f.is(err, leash.ErrNotReplicated)
		f.says(err, "refuses WAIT")
	}
}
