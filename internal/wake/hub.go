// Package wake turns pub/sub messages into wake-ups for sleeping waiters.
//
// A wake-up only means "ask Redis again". One is also sent whenever a subscription starts or
// comes back, so a message that fell into the gap is never missed.
package wake

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/link"
)

// Waiter is what a Hub wakes. It is called with no lock of the Hub's held, on a connection's reader, so it must do no I/O.
type Waiter interface {
	Wake()
}

// Hub holds a client's subscriptions. It connects only once somebody has to wait.
type Hub struct {
	link       *link.Link
	ownChannel string
	start      sync.Once
	// Java publishes plainly or, on a Cluster, to the shard. The two never meet.
	own, plain, sharded *feed

	mu        sync.Mutex
	expected  map[string]Waiter            // by owner
	listens   map[string][]subscription    // by owner
	listeners map[string]map[string]Waiter // by channel and owner
}

type subscription struct {
	feed    *feed
	channel string
}

// NewHub returns a Hub for the client whose waiters are called by name on ownChannel.
func NewHub(l *link.Link, log *zap.Logger, ownChannel string) *Hub {
	h := &Hub{
		link: l, ownChannel: ownChannel,
		expected: map[string]Waiter{}, listens: map[string][]subscription{}, listeners: map[string]map[string]Waiter{},
	}
	var warning, loginWarning sync.Once
	denied := func(channel string, err error) {
		if channel != ownChannel && strings.HasPrefix(channel, "redisson_") {
			return // it lies outside the key prefix, so a sound ACL may deny it
		}
		warning.Do(func() {
			log.Warn("leash cannot subscribe, so waiters only recheck: allow this channel in the ACL",
				zap.String("channel", channel), zap.Error(err))
		})
	}
	lockedOut := func(err error) {
		loginWarning.Do(func() {
			log.Warn("leash cannot connect for wake-ups, so waiters only recheck until it can", zap.Error(err))
		})
	}
	h.own = newFeed(l, false, h.call, denied, lockedOut)
	h.plain = newFeed(l, false, h.broadcast, denied, lockedOut)
	h.sharded = newFeed(l, true, h.broadcast, func(string, error) {}, lockedOut) // Redis 6.2 has no sharded channels
	return h
}

// Expect wakes the waiter when its owner is called by name. Call it before the owner can be queued.
func (h *Hub) Expect(owner string, w Waiter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expected[owner] = w
}

// Start subscribes to the client's own channel, for good.
func (h *Hub) Start() {
	h.start.Do(func() { h.own.want(h.ownChannel) })
}

// Listen wakes an expected owner's waiter on every message on channel too. It may be repeated.
func (h *Hub) Listen(owner, channel string) {
	feeds := []*feed{h.plain}
	if h.link.Clustered() {
		feeds = append(feeds, h.sharded)
	}
	h.mu.Lock()
	w, missed := h.expected[owner], false
	if w != nil && h.listeners[channel][owner] == nil {
		if h.listeners[channel] == nil {
			h.listeners[channel] = map[string]Waiter{}
		}
		h.listeners[channel][owner] = w
		for _, f := range feeds {
			h.listens[owner] = append(h.listens[owner], subscription{f, channel})
			missed = f.want(channel) || missed
		}
	}
	h.mu.Unlock()
	if missed {
		w.Wake() // a message may have come since it asked
	}
}

// Forget undoes Expect and Listen.
func (h *Hub) Forget(owner string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.listens[owner] {
		s.feed.unwant(s.channel)
		if delete(h.listeners[s.channel], owner); len(h.listeners[s.channel]) == 0 {
			delete(h.listeners, s.channel)
		}
	}
	delete(h.listens, owner)
	delete(h.expected, owner)
}

// Close ends the subscriptions and waits for their goroutines. Close the Link first, so that none hangs.
func (h *Hub) Close() {
	h.own.close()
	h.plain.close()
	h.sharded.close()
}

func (h *Hub) call(_, owner string) {
	h.mu.Lock()
	var waiters []Waiter
	if owner == subscribed {
		waiters = slices.Collect(maps.Values(h.expected))
	} else if w := h.expected[owner]; w != nil {
		waiters = []Waiter{w}
	}
	h.mu.Unlock()
	wakeAll(waiters)
}

func (h *Hub) broadcast(channel, _ string) {
	h.mu.Lock()
	waiters := slices.Collect(maps.Values(h.listeners[channel]))
	h.mu.Unlock()
	wakeAll(waiters)
}

func wakeAll(waiters []Waiter) {
	for _, w := range waiters {
		w.Wake()
	}
}
