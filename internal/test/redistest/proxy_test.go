package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

// wire is a bare client, which controls exactly what is pipelined.
type wire struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func dialWire(t *testing.T, addr string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	equal(t, "dial error", err, nil)
	t.Cleanup(func() { _ = conn.Close() })
	equal(t, "deadline error", conn.SetDeadline(time.Now().Add(patience)), nil)
	return &wire{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

func (w *wire) send(commands ...string) {
	w.t.Helper()
	var out []byte
	for _, command := range commands {
		args := strings.Fields(command)
		out = fmt.Appendf(out, "*%d\r\n", len(args))
		for _, arg := range args {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	_, err := w.Write(out)
	equal(w.t, "write error", err, nil)
}

func (w *wire) next() string {
	w.t.Helper()
	f, err := readFrame(w.in)
	equal(w.t, "read error", err, nil)
	return strings.TrimSpace(string(f.raw))
}

// rest returns everything up to the end of the connection.
func (w *wire) rest() string {
	data, _ := io.ReadAll(w.in) // a reset is an end too
	return string(data)
}

func proxied(t *testing.T) (*Server, *Proxy, *wire) {
	t.Helper()
	s := Start(t)
	p := NewProxy(t, s.Addr)
	return s, p, dialWire(t, p.Addr)
}

func TestProxyDropRequest(t *testing.T) {
	s, p, w := proxied(t)
	dropped := p.DropRequest("target")
	w.send("INCR target", "INCR behind")
	<-dropped
	equal(t, "replies", w.rest(), "")
	equal(t, "keys", len(s.Keys()), 0)
	equal(t, "second try", Dial(t, p.Addr).Int("INCR", "target"), 1)
}

func TestProxyDropReplyInPipeline(t *testing.T) {
	s, p, w := proxied(t)
	dropped := p.DropReply("target")
	w.send("INCRBY ahead 7", "INCR target", "INCR behind")
	<-dropped
	equal(t, "replies", w.rest(), ":7\r\n")
	equal(t, "target", s.Int("GET", "target"), 1)
}

func TestProxyDropReplyAmongMessages(t *testing.T) {
	for _, protocol := range []string{"2", "3"} {
		s, p, w := proxied(t)
		w.send("HELLO "+protocol, "SUBSCRIBE a b")
		for range 3 {
			w.next()
		}
		held, release := p.HoldRequest("ahead")
		p.DropReply("target")
		w.send("PING ahead", "SUBSCRIBE target")
		<-held
		s.Do("PUBLISH", "a", "news")
		equal(t, "got the message", strings.HasSuffix(w.next(), "news"), true)
		release()
		equal(t, "ends at the earlier reply", strings.HasSuffix(w.rest(), "ahead\r\n"), true)
	}
}

func TestProxyHeldRequestOutlivesClient(t *testing.T) {
	s, p, w := proxied(t)
	held, release := p.HoldRequest("target")
	w.send("INCR ahead", "INCR target", "INCR behind")
	<-held
	equal(t, "earlier reply", w.next(), ":1")
	equal(t, "close error", w.Close(), nil)
	Eventually(t, "the close", func() bool { return p.Conns() == 0 })
	p.Cut()
	equal(t, "keys", s.Keys(), []string{"ahead"})
	release()
	Eventually(t, "delivery", func() bool { return len(s.Keys()) == 3 })
}

func TestProxyHoldReply(t *testing.T) {
	s, p, w := proxied(t)
	held, release := p.HoldReply("target")
	w.send("INCR target")
	<-held
	equal(t, "target", s.Int("GET", "target"), 1)
	release()
	equal(t, "reply", w.next(), ":1")

	held, _ = p.HoldReply("target")
	w.send("INCR target")
	<-held
	p.Cut()
	equal(t, "replies after a cut", w.rest(), "")
	equal(t, "connections", p.Conns(), 0)
}

func TestProxyBlackHole(t *testing.T) {
	s, p, w := proxied(t)
	seen := p.Count("INCR")
	p.BlackHole()
	w.send("INCR a")
	dialWire(t, p.Addr).send("INCR b")
	Eventually(t, "both requests", func() bool { return seen() == 2 })
	equal(t, "connections", p.Conns(), 2)
	equal(t, "keys", len(s.Keys()), 0)
	p.Heal()
	equal(t, "reply", w.next(), ":1")

	s.Kill()
	equal(t, "replies of a dead server", w.rest()+dialWire(t, p.Addr).rest(), "")
}

func TestProxyDelayIsShared(t *testing.T) {
	const delay, requests = 100 * time.Millisecond, 1000
	_, p, w := proxied(t)
	p.SetDelay(delay)
	began := time.Now()
	for range requests {
		w.send("INCR n")
	}
	for i := range requests {
		equal(t, "reply", w.next(), fmt.Sprint(":", i+1))
	}
	if took := time.Since(began); took < delay || took > 50*delay {
		t.Fatalf("took %v with a delay of %v", took, delay)
	}
}
