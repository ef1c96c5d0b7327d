//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestOnceRunsUntilItHasSucceeded(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	s.script("job --once 0", "echo ran").exits(64).hid("ran")
	failing := s.script("job --once 2h", "echo ready; read line; exit 7").await("ready")
	s.script("job --once 2h --wait 0", "echo ran").exits(75).printed("held by").hid("ran")
	s.script("job --once 2h", "echo ran").await("waiting").signal(syscall.SIGTERM).exits(143).hid("ran")
	next := s.script("job --once 2h --fenced", `echo "token $LEASH_TOKEN"; read line`).await("waiting")
	failing.say("").exits(7)
	next.await("token").printed(`^token \d+$`)
	last := s.script("job --once 2h", "echo ran").await("waiting")
	next.say("").exits(0)
	Equal(t, last.exits(0).printed("skipped").stdout.String(), "")
	Between(t, "the TTL of the success", s.Int("TTL", "job"), 7000, 7200)
}

func TestOnceUnderSignalsLossAndNesting(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	p := s.script("job --once 2h --lease 3s", `trap "echo term" TERM; echo ready; until read line; do :; done`).await("ready")
	p.signal(syscall.SIGTERM).await("term")
	s.script("job --once 2h --wait 0", "true").exits(75)
	s.Do("DEL", "job")
	p.exits(76).printed("stopped the command")

	p = s.script("job --once 2h --lease 1h", "echo ready; read line").await("ready")
	s.Do("DEL", "job")
	p.say("").exits(76).printed("may run again")
	s.script("job --once 2h", `"$LEASH" run job --once 2h -- true`).exits(75)
	s.mustBeFree("job")
}

// The lease began when the grant was asked for, however late its reply came.
func TestOnceDoesNotOutliveALeaseWhoseGrantCameLate(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	s.script("warm --once 1h", "true").exits(0) // loads the script
	proxy := redistest.NewProxy(t, s.Addr)
	s.URL = proxy.URL()
	granted, deliver := proxy.HoldReply("6000")
	p := s.script("job --once 1h --lease 6s --timeout 1m", `trap "echo usr1" USR1; echo ready; until read line; do :; done; echo unguarded`)
	<-granted
	time.Sleep(time.Second)
	deliver()
	s.stopPastTheLease(p, 200*time.Millisecond).exits(76).hid("unguarded")
}
