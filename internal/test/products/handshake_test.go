package products

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func (f *fixture) says(err error, words string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.Fatalf("got error %v, want one that says %q", err, words)
	}
}

func TestNOPROTOFallsBackToRESP2(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "secret")
	var refused atomic.Int32
	f := newFixture(t, "redis://:secret@"+startRewriter(t, server.Addr, func(command []string) []string {
		if command[0] == "HELLO" && command[1] == "3" {
			refused.Add(1)
			command[1] = "4"
		}
		return command
	}))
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
	c := f.client(leash.WithOutageTimeout(time.Second))
	var err error
	redistest.Eventually(f, "more than silence", func() bool { // the last attempt may be cut short
		err = c.Ping(f.ctx)
		f.is(err, leash.ErrUnavailable)
		return strings.Contains(err.Error(), "HELLO")
	})
	f.says(err, "twemproxy")
}

func TestMasterSetAimedAtABusyDataServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--lua-time-limit", "1")
	f := newFixture(t, server.URL()+"?master_set=m")
	conn, err := net.Dial("tcp4", server.Addr)
	f.ok(err)
	defer func() { _ = conn.Close() }()
	f.ok(errorOf(io.WriteString(conn, "EVAL 'while true do end' 0\r\n")))
	redistest.Eventually(f, "BUSY", func() bool {
		_, err := server.Try("PING")
		return err != nil && strings.Contains(err.Error(), "BUSY")
	})
	err = f.client().Ping(f.ctx)
	f.is(err, leash.ErrInvalid)
	f.says(err, "not a Sentinel")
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
