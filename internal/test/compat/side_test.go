package compat

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
)

// patience bounds a wait for something that must happen.
const patience = 30 * time.Second

// side is the test's end of a running peer. It is safe for concurrent use.
type side struct {
	label string
	gone  chan struct{}

	sending  sync.Mutex
	requests *json.Encoder

	mu      sync.Mutex
	replies []chan peer.Reply // by request ID, less one
}

// inChild serves a side by running the program.
func inChild(program string) func(io.Reader, io.Writer) error {
	return func(in io.Reader, out io.Writer) error {
		child := exec.Command(program)
		child.Stdin, child.Stdout, child.Stderr = in, out, os.Stderr
		return child.Run()
	}
}

func startSide(t *testing.T, serve func(io.Reader, io.Writer) error, config peer.Config) *side {
	in, requests, err := os.Pipe() // a child inherits a file, so its end does not wait for more input
	check(t, err)
	replies, out := io.Pipe()
	s := &side{label: config.Label, gone: make(chan struct{}), requests: json.NewEncoder(requests)}
	var running sync.WaitGroup
	running.Go(func() {
		if err := serve(in, out); err != nil {
			t.Errorf("the %s peer failed: %v", s.label, err)
		}
		_, _ = in.Close(), out.Close()
	})
	running.Go(func() { s.read(json.NewDecoder(replies)) })
	t.Cleanup(func() {
		_ = requests.Close()
		running.Wait()
	})
	check(t, s.requests.Encode(config))
	return s
}

func (s *side) read(replies *json.Decoder) {
	defer close(s.gone)
	for {
		var reply peer.Reply
		if replies.Decode(&reply) != nil {
			return
		}
		s.mu.Lock()
		s.replies[reply.ID-1] <- reply
		s.mu.Unlock()
	}
}

// call is a request that may still be running.
type call struct {
	peer.Request
	t     *testing.T
	side  *side
	reply chan peer.Reply
}

func (s *side) start(t *testing.T, request peer.Request) call {
	t.Helper()
	c := call{request, t, s, make(chan peer.Reply, 1)}
	s.mu.Lock()
	s.replies = append(s.replies, c.reply)
	c.ID = len(s.replies)
	s.mu.Unlock()
	s.sending.Lock()
	defer s.sending.Unlock()
	check(t, s.requests.Encode(c.Request))
	return c
}

func (s *side) do(t *testing.T, request peer.Request) peer.Reply {
	t.Helper()
	return s.start(t, request).wait()
}

// lock returns a call that has got its hold.
func (s *side) lock(t *testing.T, l peer.Lock) call {
	t.Helper()
	c := s.start(t, peer.Request{Op: "lock", Lock: l})
	c.wait()
	return c
}

func (s *side) wantRefused(t *testing.T, l peer.Lock) {
	t.Helper()
	if reply := s.start(t, peer.Request{Op: "lock", Lock: with(l, "MaxWait(0)")}).outcome(); !reply.NotAcquired {
		t.Fatalf("the %s side tried %+v and got %+v, want ErrNotAcquired", s.label, l, reply)
	}
}

// then runs an op on this call, or on its hold.
func (c call) then(op string) peer.Reply {
	c.t.Helper()
	return c.side.do(c.t, peer.Request{Op: op, Of: c.ID, Lock: c.Lock})
}

func (c call) finished() bool { return len(c.reply) > 0 }

func (c call) wantWaiting() {
	c.t.Helper()
	if c.finished() {
		c.t.Fatalf("the %s side's %+v did not wait: %+v", c.side.label, c.Request, c.outcome())
	}
}

// wait returns the reply, which must be a success.
func (c call) wait() peer.Reply {
	c.t.Helper()
	reply := c.outcome()
	if reply.Err != "" {
		c.t.Fatalf("the %s side's %+v failed: %s", c.side.label, c.Request, reply.Err)
	}
	return reply
}

// outcome may be repeated.
func (c call) outcome() (reply peer.Reply) {
	c.t.Helper()
	select {
	case reply = <-c.reply:
		c.reply <- reply
	case <-c.side.gone:
		c.t.Fatalf("the %s peer ended during %+v", c.side.label, c.Request)
	case <-time.After(patience):
		c.t.Fatalf("the %s side's %+v did not return in %v", c.side.label, c.Request, patience)
	}
	return reply
}
