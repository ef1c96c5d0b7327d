//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/leash/leash/internal/test/harness"
)

// patience bounds every wait for an event. It is far above what any takes, and far below longLease.
const patience = time.Minute

// peer is a JVM that runs peer/src/main/java/Peer.java.
type peer struct {
	process *exec.Cmd
	gone    chan struct{}

	mu       sync.Mutex
	requests io.Writer
	serial   int
	pending  map[string]chan<- reply
}

type reply struct {
	text   string
	failed bool
}

func startPeer(t *testing.T, classPath string) *peer {
	t.Helper()
	p := &peer{gone: make(chan struct{}), pending: map[string]chan<- reply{}}
	p.process = exec.Command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto",
		"-Xmx256m", "-Dfile.encoding=UTF-8", "-cp", classPath, "Peer")
	var complaints bytes.Buffer
	p.process.Stderr = &complaints
	var err error
	p.requests, err = p.process.StdinPipe()
	Equal(t, err, nil)
	replies, err := p.process.StdoutPipe()
	Equal(t, err, nil)
	Equal(t, p.process.Start(), nil)
	go p.read(replies)
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the peer's standard error:\n%s", &complaints)
		}
	})
	return p
}

func (p *peer) read(replies io.Reader) {
	defer close(p.gone)
	lines := bufio.NewScanner(replies)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		id, rest, _ := strings.Cut(lines.Text(), "\t")
		outcome, text, _ := strings.Cut(rest, "\t")
		p.mu.Lock()
		if waiting := p.pending[id]; waiting != nil {
			waiting <- reply{text: text, failed: outcome != "ok"}
			delete(p.pending, id)
		}
		p.mu.Unlock()
	}
	_ = p.process.Wait() // it only ever ends by being killed
}

func (p *peer) kill() {
	_ = p.process.Process.Kill() // it may be dead already
	<-p.gone
}

func (p *peer) newName() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	return strconv.Itoa(p.serial)
}

// thread is one Java thread that uses one Redisson client: to Redisson, one owner.
type thread struct {
	t            *testing.T
	peer         *peer
	client, name string
}

// call is a command that Java may still be running.
type call struct {
	thread
	command string
	replies chan reply
}

// sibling returns another thread of the same client.
func (j thread) sibling() thread {
	j.name = j.peer.newName()
	return j
}

func (j thread) start(command ...any) call {
	j.t.Helper()
	id, fields := j.peer.newName(), make([]string, len(command))
	for i, field := range command {
		fields[i] = fmt.Sprint(field)
	}
	c := call{thread: j, command: strings.Join(fields, " "), replies: make(chan reply, 1)}
	j.peer.mu.Lock()
	defer j.peer.mu.Unlock()
	j.peer.pending[id] = c.replies
	_, err := fmt.Fprintln(j.peer.requests, strings.Join(append([]string{id, j.client, j.name}, fields...), "\t"))
	Equal(j.t, err, nil)
	return c
}

func (j thread) do(command ...any) string {
	j.t.Helper()
	return j.start(command...).wait()
}

// want runs the command and compares its result, as text.
func (j thread) want(want any, command ...any) {
	j.t.Helper()
	if got := j.do(command...); got != fmt.Sprint(want) {
		j.t.Fatalf("Java's %v gave %s, want %v", command, got, want)
	}
}

// wantNotHeld runs a command that must find that the thread holds nothing.
func (j thread) wantNotHeld(command ...any) {
	j.t.Helper()
	if r := j.start(command...).outcome(patience); !r.failed || !strings.Contains(r.text, "IllegalMonitorStateException") {
		j.t.Fatalf("Java's %v gave %+v, want an IllegalMonitorStateException", command, r)
	}
}

func (c call) finished() bool { return len(c.replies) > 0 }

func (c call) wait() string {
	c.t.Helper()
	return c.waitUpTo(patience)
}

func (c call) waitUpTo(limit time.Duration) string {
	c.t.Helper()
	r := c.outcome(limit)
	if r.failed {
		c.t.Fatalf("Java's %q threw %s", c.command, r.text)
	}
	return r.text
}

func (c call) outcome(limit time.Duration) reply {
	c.t.Helper()
	select {
	case r := <-c.replies:
		return r
	case <-c.peer.gone:
		c.t.Fatalf("the peer died during %q", c.command)
	case <-time.After(limit):
		c.t.Fatalf("Java's %q did not return in %v", c.command, limit)
	}
	return reply{}
}
