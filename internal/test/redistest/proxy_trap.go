package redistest

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
)

// trap is a fault waiting for one request, or for that request's reply.
type trap struct {
	match    []byte
	onReply  bool
	fired    chan struct{}
	released chan struct{} // nil if the trap drops instead of holding
}

type counter struct {
	match []byte
	seen  atomic.Int64
}

// DropRequest closes the connection in place of forwarding the next request
// that contains match, and then closes the channel.
//
// Like every trap it fires once. A request springs only the oldest trap that
// matches it, so setting a trap twice catches a retry as well.
func (p *Proxy) DropRequest(match string) <-chan struct{} {
	return p.arm(&trap{match: []byte(match)})
}

// DropReply forwards the next request that contains match, closes the
// connection in place of forwarding its reply, and then closes the channel.
// Replies to earlier requests pass.
//
// Any reply counts, NOSCRIPT too: load a script before trapping its EVALSHA.
func (p *Proxy) DropReply(match string) <-chan struct{} {
	return p.arm(&trap{match: []byte(match), onReply: true})
}

// HoldRequest stops the next request that contains match, and all behind it on
// its connection, and closes held. They are delivered after release, even if
// the client has closed by then. Calling release early, or again, is safe.
func (p *Proxy) HoldRequest(match string) (held <-chan struct{}, release func()) {
	return p.hold(&trap{match: []byte(match)})
}

// HoldReply forwards the next request that contains match, stops its reply and
// all behind it on its connection until release, and closes held. Calling
// release early, or again, is safe. The note on scripts at DropReply applies.
func (p *Proxy) HoldReply(match string) (held <-chan struct{}, release func()) {
	return p.hold(&trap{match: []byte(match), onReply: true})
}

// Count returns a function that reports how often match has occurred in
// requests since this call, whether or not they went on to reach the server.
func (p *Proxy) Count(match string) func() int {
	c := &counter{match: []byte(match)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counters = append(p.counters, c)
	return func() int { return int(c.seen.Load()) }
}

func (p *Proxy) hold(t *trap) (held <-chan struct{}, release func()) {
	t.released = make(chan struct{})
	return p.arm(t), sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.traps = slices.DeleteFunc(p.traps, func(armed *trap) bool { return armed == t })
		close(t.released)
	})
}

func (p *Proxy) arm(t *trap) <-chan struct{} {
	t.fired = make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, t)
	return t.fired
}

// inspect counts a request and returns the trap it springs, if any.
func (p *Proxy) inspect(request []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.counters {
		c.seen.Add(int64(bytes.Count(request, c.match)))
	}
	for i, t := range p.traps {
		if bytes.Contains(request, t.match) {
			p.traps = slices.Delete(p.traps, i, i+1)
			return t
		}
	}
	return nil
}
