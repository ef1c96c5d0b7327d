package redistest

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Imitation is an address that behaves as some product does, with real servers behind it.
type Imitation struct {
	// Addr is the host and port that clients connect to.
	Addr string
}

// URL returns the imitation's redis:// URL.
func (m *Imitation) URL() string { return "redis://" + m.Addr }

// Behaviour returns the reply to a command, in RESP: its own, or what [Conn.Forward] or [Conn.Pass] gave it.
// It is called for one command of a connection at a time, and for several connections at once.
type Behaviour func(conn *Conn, command Command) []byte

// Refusal is an error reply.
func Refusal(text string) []byte { return []byte("-" + text + "\r\n") }

// Imitate serves clients until the test ends.
func Imitate(tb testing.TB, behave Behaviour) *Imitation {
	tb.Helper()
	listener, err := net.Listen("tcp4", hostPort(0))
	must(tb, err)
	life, end := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			conn := &Conn{client: client, workers: &workers, upstreams: map[string]*upstream{}}
			workers.Go(func() { conn.serve(life, behave) })
		}
	})
	tb.Cleanup(func() {
		_ = listener.Close()
		end()
		workers.Wait()
	})
	return &Imitation{Addr: listener.Addr().String()}
}

// Command is a command's name and arguments.
type Command []string

// Name is in upper case.
func (c Command) Name() string { return strings.ToUpper(c[0]) }

// IsScript reports whether the command runs a script.
func (c Command) IsScript() bool { return strings.HasPrefix(c.Name(), "EVAL") }

// Keys returns a script's keys. Of any other command it returns the first argument, if there is one.
func (c Command) Keys() []string {
	if c.IsScript() && len(c) > 2 {
		count, _ := strconv.Atoi(c[2])
		return c[3:min(3+max(count, 0), len(c))]
	}
	return c[1:min(2, len(c))]
}

func (c Command) encode() []byte {
	raw := []byte("*" + strconv.Itoa(len(c)) + "\r\n")
	for _, word := range c {
		raw = append(raw, "$"+strconv.Itoa(len(word))+"\r\n"+word+"\r\n"...)
	}
	return raw
}

// decodeCommand takes a whole array of bulk strings.
func decodeCommand(f frame) (command Command) {
	_, rest, _ := bytes.Cut(f.raw, []byte("\r\n"))
	for range f.size {
		header, body, _ := bytes.Cut(rest, []byte("\r\n"))
		length, _ := strconv.Atoi(string(header[1:]))
		command, rest = append(command, string(body[:length])), body[length+len("\r\n"):]
	}
	return command
}

// pipelineDepth bounds the commands of one connection that await their replies.
const pipelineDepth = 4096

// Conn is one client's connection to an Imitation. It has a connection of its own to each server that it uses.
type Conn struct {
	client    net.Conn
	workers   *sync.WaitGroup
	upstreams map[string]*upstream
	owed      chan chan []byte // the replies to the client, in order

	life context.Context // its end closes the client's and the servers' connections
	end  context.CancelFunc
}

type upstream struct {
	net.Conn
	awaited    chan chan []byte // in order; what else the server sends goes straight to the client
	subscribed bool
}

func (c *Conn) serve(life context.Context, behave Behaviour) {
	c.life, c.end = context.WithCancel(life)
	defer c.end()
	context.AfterFunc(c.life, func() { _ = c.client.Close() })
	c.owed = make(chan chan []byte, pipelineDepth)
	defer close(c.owed)
	c.workers.Go(func() {
		for reply := range c.owed {
			_, _ = c.client.Write(c.await(reply)) // the next read fails too
		}
	})
	for in := bufio.NewReader(c.client); ; {
		f, err := readFrame(in)
		if err != nil || f.size == 0 {
			return
		}
		reply := behave(c, decodeCommand(f))
		if len(reply) > 0 {
			c.owed <- ready(reply)
		}
	}
}

// Forward runs the command on the server at addr, and returns its reply. If the server fails, it hangs up on the client.
// From a connection's first subscription on, replies and messages reach the client by themselves, and it returns nil.
func (c *Conn) Forward(addr string, command Command) []byte { return c.await(c.send(addr, command)) }

// Pass is Forward for a reply that goes to the client as it is. It returns nil at once, so a pipeline stays one round trip.
func (c *Conn) Pass(addr string, command Command) []byte {
	c.owed <- c.send(addr, command)
	return nil
}

func ready(reply []byte) chan []byte {
	promise := make(chan []byte, 1)
	promise <- reply
	return promise
}

func (c *Conn) await(promise chan []byte) []byte {
	select {
	case reply := <-promise:
		return reply
	case <-c.life.Done():
		return nil
	}
}

func (c *Conn) send(addr string, command Command) chan []byte {
	u := c.upstreams[addr]
	if u == nil {
		server, err := new(net.Dialer).DialContext(c.life, "tcp4", addr)
		if err != nil {
			c.end()
			return ready(nil)
		}
		context.AfterFunc(c.life, func() { _ = server.Close() })
		u = &upstream{Conn: server, awaited: make(chan chan []byte, 2*pipelineDepth)}
		c.upstreams[addr] = u
		c.workers.Go(func() { c.relay(u) })
	}
	promise := make(chan []byte, 1)
	u.subscribed = u.subscribed || strings.HasSuffix(command.Name(), "SUBSCRIBE")
	if u.subscribed {
		promise <- nil
	} else {
		u.awaited <- promise
	}
	if _, err := u.Write(command.encode()); err != nil {
		c.end()
	}
	return promise
}

func (c *Conn) relay(u *upstream) {
	defer c.end()
	for in := bufio.NewReader(u); ; {
		f, err := readFrame(in)
		if err != nil {
			return
		}
		select {
		case promise := <-u.awaited:
			promise <- f.raw
		default:
			_, _ = c.client.Write(f.raw)
		}
	}
}
