package wake

import (
	"context"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
)

const (
	// subscribed is delivered in place of a message when a subscription starts.
	subscribed = ""

	sweepEvery       = time.Second
	subscribeTimeout = 2 * time.Second
	retryDeniedAfter = time.Minute
)

// feed keeps a set of channels subscribed: on one connection or, if sharded, on one for each master.
//
// It never sends UNSUBSCRIBE, because rueidis panics beyond recovery if the server answers that
// with BUSY or MISCONF. It replaces a connection once half of its subscriptions are unwanted.
type feed struct {
	link    *link.Link
	sharded bool
	deliver func(channel, message string) // runs on rueidis's reader: must not block
	denied  func(channel string, err error)

	changed    signal
	life       context.Context
	end        context.CancelFunc
	goroutines sync.WaitGroup

	subscribers map[string]*subscriber // by address; owned by run

	mu      sync.Mutex
	running bool
	topics  map[string]*topic
}

type topic struct {
	wanted     int
	subscriber *subscriber // nil until the subscription is confirmed
	retryAt    time.Time
}

type subscriber struct {
	conn   rueidis.DedicatedClient
	broken bool // guarded by the feed's mutex
}

func newFeed(l *link.Link, sharded bool, deliver func(channel, message string), denied func(string, error)) *feed {
	f := &feed{
		link: l, sharded: sharded, deliver: deliver, denied: denied,
		changed: make(signal, 1), subscribers: map[string]*subscriber{}, topics: map[string]*topic{},
	}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// want reports whether the channel is subscribed already.
func (f *feed) want(channel string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.running && f.life.Err() == nil {
		f.running = true
		f.goroutines.Go(f.run)
	}
	t := f.topics[channel]
	if t == nil {
		t = &topic{}
		f.topics[channel] = t
	}
	t.wanted++
	if t.subscriber == nil {
		f.changed.raise()
	}
	return t.subscriber != nil
}

func (f *feed) unwant(channel string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.topics[channel].wanted--
}

func (f *feed) close() {
	f.mu.Lock()
	f.end()
	f.mu.Unlock()
	f.goroutines.Wait()
}

func (f *feed) run() {
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for failures := 0; ; {
		f.dropBroken()
		var retry <-chan time.Time
		changed := f.changed
		if f.subscribeMissing() {
			failures = 0
		} else {
			failures++
			retry, changed = time.After(link.Backoff(failures)), nil
		}
		select {
		case <-changed:
		case <-retry:
		case <-sweep.C:
			f.sweep()
		case <-f.life.Done():
			for _, s := range f.subscribers {
				s.conn.Close()
			}
			return
		}
	}
}

// sweep gives up connections that are mostly unwanted, and those to a server that is no longer ours:
// after a Sentinel failover the old master stays reachable but hears nothing.
func (f *feed) sweep() {
	nodes := f.link.Nodes()
	f.mu.Lock()
	defer f.mu.Unlock()
	surplus := map[*subscriber]int{}
	for channel, t := range f.topics {
		switch {
		case t.wanted > 0:
			surplus[t.subscriber]--
		case t.subscriber == nil:
			delete(f.topics, channel)
		default:
			surplus[t.subscriber]++
		}
	}
	for address, s := range f.subscribers {
		s.broken = s.broken || surplus[s] >= 0 || nodes[address] == nil
	}
}

func (f *feed) dropBroken() {
	for address, s := range f.subscribers {
		f.mu.Lock()
		broken := s.broken
		if broken {
			for _, t := range f.topics {
				if t.subscriber == s {
					t.subscriber = nil
				}
			}
		}
		f.mu.Unlock()
		if broken {
			delete(f.subscribers, address)
			s.conn.Close()
		}
	}
}

// subscribeMissing reports false if something must be tried again soon.
func (f *feed) subscribeMissing() bool {
	missing := map[string]*topic{}
	f.mu.Lock()
	for channel, t := range f.topics {
		if t.wanted > 0 && t.subscriber == nil && !time.Now().Before(t.retryAt) {
			missing[channel] = t
		}
	}
	f.mu.Unlock()

	complete := true
	for channel, t := range missing {
		slot := keys.Slot(channel)
		s := f.subscriberFor(channel)
		if s == nil {
			return false
		}
		err := f.subscribe(s, channel)
		refusal, refused := rueidis.IsRedisErr(err)
		f.mu.Lock()
		switch {
		case err == nil:
			t.subscriber = s
		case !refused:
			s.broken, complete = true, false
			f.link.SetMaster(slot, "")
		case link.Passing(err):
			to, _ := refusal.IsMoved()
			f.link.SetMaster(slot, to)
			complete = false
		default:
			t.retryAt = time.Now().Add(retryDeniedAfter)
		}
		f.mu.Unlock()
		switch {
		case err == nil:
			f.deliver(channel, subscribed)
		case !refused:
			return false
		case !link.Passing(err):
			f.denied(channel, err)
		}
	}
	return complete
}

func (f *feed) subscribe(s *subscriber, channel string) error {
	ctx, cancel := context.WithTimeout(f.life, subscribeTimeout)
	defer cancel()
	if f.sharded {
		return s.conn.Do(ctx, s.conn.B().Ssubscribe().Channel(channel).Build()).Error()
	}
	return s.conn.Do(ctx, s.conn.B().Subscribe().Channel(channel).Build()).Error()
}

// subscriberFor returns nil if the Link knows no node just now.
func (f *feed) subscriberFor(channel string) *subscriber {
	if !f.sharded {
		for _, s := range f.subscribers {
			return s // any node hears a plain message
		}
	}
	ctx, cancel := context.WithTimeout(f.life, subscribeTimeout)
	defer cancel()
	address := f.link.MasterOf(ctx, channel)
	if s := f.subscribers[address]; s != nil {
		return s
	}
	node := f.link.Nodes()[address]
	if node == nil {
		return nil
	}
	s := &subscriber{}
	s.conn, _ = node.Dedicate() // its release function would send UNSUBSCRIBE; Close does not
	f.subscribers[address] = s
	lost := func() {
		f.mu.Lock()
		s.broken = true
		f.mu.Unlock()
		f.changed.raise()
	}
	closed := s.conn.SetPubSubHooks(rueidis.PubSubHooks{
		OnMessage: func(m rueidis.PubSubMessage) { f.deliver(m.Channel, m.Message) },
		OnSubscription: func(m rueidis.PubSubSubscription) {
			if m.Kind == "sunsubscribe" { // the slot has moved
				lost()
			}
		},
	})
	f.goroutines.Go(func() {
		select {
		case <-closed: //nolint:errcheck // whatever the reason, the cure is a new connection
			lost()
		case <-f.life.Done():
		}
	})
	return s
}

// signal wakes one goroutine. It remembers a wake-up that comes before that sleeps.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
