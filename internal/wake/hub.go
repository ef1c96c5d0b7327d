// Package wake turns pub/sub messages into signals for sleeping waiters.
//
// A signal only means "ask Redis again". One is also sent whenever a subscription starts or
// comes back, so a message that fell into the gap is never missed.
package wake

import (
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/link"
)

// Signal wakes one waiter. It remembers a wake-up that comes before the waiter sleeps.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Hub holds a client's subscriptions. It connects only once somebody has to wait.
type Hub struct {
	link       *link.Link
	ownChannel string
	start      sync.Once
	// Java publishes plainly or, on a Cluster, to the shard. The two never meet.
	own, plain, sharded *feed

	mu        sync.Mutex
	expected  map[string]Signal
	listeners map[string]map[Signal]struct{}
}

// NewHub returns a Hub for the client whose waiters are called by name on ownChannel.
func NewHub(l *link.Link, log *zap.Logger, ownChannel string) *Hub {
	h := &Hub{link: l, ownChannel: ownChannel, expected: map[string]Signal{}, listeners: map[string]map[Signal]struct{}{}}
	var warning sync.Once
	denied := func(channel string, err error) {
		if channel != ownChannel && strings.HasPrefix(channel, "redisson_") {
			return // it lies outside the key prefix, so a sound ACL may deny it
		}
		warning.Do(func() {
			log.Warn("leash cannot subscribe, so waiters only recheck: allow this channel in the ACL",
				zap.String("channel", channel), zap.Error(err))
		})
	}
	h.own = newFeed(l, false, h.call, denied)
	h.plain = newFeed(l, false, h.broadcast, denied)
	h.sharded = newFeed(l, true, h.broadcast, func(string, error) {}) // Redis 6.2 has no sharded channels
	return h
}

// Expect raises signal when the waiter is called by name. Call it before the waiter can be queued.
func (h *Hub) Expect(waiter string, signal Signal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expected[waiter] = signal
}

// Forget undoes Expect.
func (h *Hub) Forget(waiter string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.expected, waiter)
}

// Start subscribes to the client's own channel, for good.
func (h *Hub) Start() {
	h.start.Do(func() { h.own.want(h.ownChannel) })
}

// Listen raises signal on every message on channel, until stop is called.
func (h *Hub) Listen(channel string, signal Signal) (stop func()) {
	h.mu.Lock()
	if h.listeners[channel] == nil {
		h.listeners[channel] = map[Signal]struct{}{}
	}
	h.listeners[channel][signal] = struct{}{}
	h.mu.Unlock()

	feeds := []*feed{h.plain}
	if h.link.Clustered() {
		feeds = append(feeds, h.sharded)
	}
	for _, f := range feeds {
		if subscribed := f.want(channel); subscribed {
			signal.Raise() // a message may have come since the waiter last asked
		}
	}
	return func() {
		for _, f := range feeds {
			f.unwant(channel)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(h.listeners[channel], signal); len(h.listeners[channel]) == 0 {
			delete(h.listeners, channel)
		}
	}
}

// Close ends the subscriptions and waits for their goroutines. Close the Link first, so that none hangs.
func (h *Hub) Close() {
	h.own.close()
	h.plain.close()
	h.sharded.close()
}

func (h *Hub) call(_, waiter string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if waiter != subscribed {
		h.expected[waiter].Raise()
		return
	}
	for _, signal := range h.expected {
		signal.Raise()
	}
}

func (h *Hub) broadcast(channel, _ string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for signal := range h.listeners[channel] {
		signal.Raise()
	}
}
