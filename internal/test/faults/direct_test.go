package faults

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// goDirect keeps a lone caller busy until its calls take the connection that is opened for such a caller.
func (f *fixture) goDirect(c *leash.Client, s *redistest.Server, k kind) {
	f.Helper()
	warm := f.seat(c, k, "warm")
	f.eventually("calls on a second connection", func() bool {
		for range 40 {
			warm.isFree()
		}
		return len(callers(s)) >= 2
	})
}

const busyName = "busy"

// callers returns the busy client's connections whose last command was a script.
func callers(s *redistest.Server) (lines []string) {
	for line := range strings.Lines(s.Text("CLIENT", "LIST")) {
		if strings.Contains(line, " name="+busyName+" ") && strings.Contains(line, " cmd=eval") {
			lines = append(lines, line)
		}
	}
	return lines
}

// forEveryKindDirectly gives test a client that has just gone direct. If the machine stalls, its next call may
// take the shared connection after all; the outcome must be the same.
func forEveryKindDirectly(t *testing.T, test func(f *fixture, s *redistest.Server, k kind, proxy *redistest.Proxy, c *leash.Client)) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) { // not in parallel: only prompt calls go direct
			f, s := standalone(t)
			proxy := redistest.NewProxy(f, s.Addr)
			c := f.open(proxy.URL() + "?client_name=" + busyName)
			f.goDirect(c, s, k)
			test(f, s, k, proxy, c)
		})
	}
}

func TestDirectAcquireIsNotOvertakenByItsCleanUp(t *testing.T) {
	forEveryKindDirectly(t, func(f *fixture, s *redistest.Server, k kind, proxy *redistest.Proxy, c *leash.Client) {
		own, cancel := f.seat(c, k, "n").cancellable()
		held, deliver := proxy.HoldRequest(loaded(s, k.acquire))
		abandoned := own.begin()
		receive(f, held)
		cancel()
		f.is(receive(f, abandoned).err, context.Canceled)

		before := s.Calls("evalsha")
		deliver()
		f.eventually("the acquire and its clean-up to run", func() bool { return s.Calls("evalsha") >= before+2 })
		f.rival(f.client(), k, "n").isFree()
	})
}

func TestDirectCallsAreRepeatedAfterALostReply(t *testing.T) {
	forEveryKindDirectly(t, survivesLostAcquireReply)
}

func TestDirectCallsSurviveScriptFlush(t *testing.T) {
	forEveryKindDirectly(t, func(f *fixture, s *redistest.Server, k kind, _ *redistest.Proxy, c *leash.Client) {
		s.Do("SCRIPT", "FLUSH")
		hold, rival := f.seat(c, k, "n").lock(), f.rival(f.client(), k, "n")
		rival.isKeptOut()
		f.ok(hold.Unlock())
		rival.isFree()
	})
}

func TestCloseEndsAStalledDirectCall(t *testing.T) {
	forEveryKindDirectly(t, func(f *fixture, s *redistest.Server, k kind, proxy *redistest.Proxy, c *leash.Client) {
		own := f.seat(c, k, "n")
		held, deliver := proxy.HoldRequest(loaded(s, k.acquire))
		stalled := own.begin()
		receive(f, held)
		f.ok(c.Close())
		f.is(receive(f, stalled).err, leash.ErrClosed)
		deliver()
		f.eventually("every connection to close", func() bool { return proxy.Conns() == 0 })
	})
}

func TestSlowDirectReleaseReportsALostLock(t *testing.T) {
	f, s := standalone(t)
	c := f.open(s.URL() + "?client_name=" + busyName)
	f.goDirect(c, s, lockKind)
	hold := f.seat(c, lockKind, "n").lock()
	s.Do("DEL", "n")
	s.Do("CLIENT", "PAUSE", "200")
	f.is(hold.Unlock(), leash.ErrLost)
}

func TestRefusedDirectConnectionIsNotDialledAgain(t *testing.T) {
	f, s := standalone(t)
	s.Do("ACL", "SETUSER", "app", "on", ">old", "~*", "&*", "+@all")
	own := f.seat(f.open("redis://app:old@"+s.Addr), lockKind, "n")
	own.isFree()
	s.Do("ACL", "SETUSER", "app", "resetpass", ">new")
	s.Do("CONFIG", "RESETSTAT")
	dials := func(n string) bool {
		return strings.Contains(s.Text("INFO", "stats"), "total_connections_received:"+n+"\r")
	}
	f.eventually("a dial", func() bool {
		for range 40 {
			own.isFree()
		}
		return !dials("0")
	})
	for range 500 {
		own.isFree()
	}
	equal(f, dials("1"), true)
}

func TestDirectReleaseAfterARedialReportsALostLock(t *testing.T) {
	f, s := standalone(t)
	address, empty := redistest.NewProxy(f, s.Addr), redistest.Start(t)
	c := f.open(address.URL() + "?client_name=" + busyName)
	f.goDirect(c, s, lockKind)
	hold := f.seat(c, lockKind, "n").lock()

	address.Retarget(empty.Addr)
	host, port, _ := net.SplitHostPort(empty.Addr)
	s.Do("REPLICAOF", host, port)
	f.ok(errorOf(c.GetIDGenerator("ids").Next(f.ctx))) // is refused on the shared connection, and finds the new master
	f.is(hold.Unlock(), leash.ErrLost)
}
