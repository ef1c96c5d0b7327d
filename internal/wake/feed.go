package wake

import (
	"context"
	"sync"
	"time"

	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/task"
)

const (
	// subscribed is delivered in place of a message when a subscription starts.
	subscribed = ""

	sweepEvery       = time.Second
	subscribeTimeout = 2 * time.Second
	retryDeniedAfter = time.Minute
	// retryLoginAfter spares a server that turns the login down. The next token may be a fresh one.
	retryLoginAfter = 2 * time.Second
)

// feed keeps a set of channels subscribed: on one connection or, if sharded, on one for each master.
//
// It never sends UNSUBSCRIBE, because rueidis panics beyond recovery if the server answers that
// with BUSY or MISCONF. It replaces a connection once half of its subscriptions are unwanted.
type feed struct {
	link      *link.Link
	sharded   bool
	deliver   func(channel, message string) // runs on rueidis's reader: must not block
	denied    func(channel string, err error)
	lockedOut func(error) // the server has refused a connection

	changed    signal
	life       context.Context
	end        context.CancelFunc
	goroutines sync.WaitGroup

	subscribers map[string]*subscriber // by address; owned by run while that lasts

	mu      sync.Mutex
	running bool
	topics  map[string]*topic
}

type topic struct {
	wanted     int
	subscriber *subscriber // nil until the subscription is confirmed
	pending    bool        // a subscriber is at work on it
	failures   int         // in a row
	retryAt    time.Time
}

// postpone puts off the next attempt, for longer with each failure.
func (t *topic) postpone(least time.Duration) {
	t.failures++
	t.retryAt = time.Now().Add(max(least, task.Backoff(t.failures)))
}

func newFeed(l *link.Link, sharded bool, deliver func(channel, message string), denied func(string, error), lockedOut func(error)) *feed {
	f := &feed{
		link: l, sharded: sharded, deliver: deliver, denied: denied, lockedOut: lockedOut,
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

func (f *feed) has(channel string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.topics[channel]
	return t != nil && t.subscriber != nil && !t.subscriber.broken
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
	for address, s := range f.subscribers {
		delete(f.subscribers, address)
		s.close()
	}
}

func (f *feed) run() {
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for {
		f.dropBroken()
		var retry <-chan time.Time
		if next := f.subscribeMissing(); !next.IsZero() {
			retry = time.After(time.Until(next))
		}
		select {
		case <-f.changed:
		case <-retry:
		case <-sweep.C:
			f.sweep()
		case <-f.life.Done():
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
		case t.wanted > 0 || t.pending:
			surplus[t.subscriber]--
		case t.subscriber == nil:
			delete(f.topics, channel)
		default:
			surplus[t.subscriber]++
		}
	}
	for address, s := range f.subscribers {
		s.broken = s.broken || surplus[s] >= 0 && !s.busy || nodes[address] == nil
	}
}

func (f *feed) dropBroken() {
	for address, s := range f.subscribers {
		f.mu.Lock()
		broken := s.broken && !s.busy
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
			f.goroutines.Go(s.close) // a mute server makes it slow
		}
	}
}

// subscribeMissing hands the channels that are due to their servers' subscribers. It returns when the next is due, or zero.
func (f *feed) subscribeMissing() (next time.Time) {
	missing, now := map[string]*topic{}, time.Now()
	f.mu.Lock()
	for channel, t := range f.topics {
		switch {
		case t.wanted == 0 || t.subscriber != nil || t.pending:
		case !now.Before(t.retryAt):
			missing[channel] = t
		case next.IsZero() || t.retryAt.Before(next):
			next = t.retryAt
		}
	}
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(f.life, subscribeTimeout)
	defer cancel()
	batches := map[*subscriber]map[string]*topic{}
	for channel, t := range missing {
		s := f.subscriberFor(ctx, channel)
		if batches[s] == nil {
			batches[s] = map[string]*topic{}
		}
		batches[s][channel] = t
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for s, batch := range batches {
		switch {
		case s == nil:
			for _, t := range batch {
				t.postpone(0)
			}
			f.changed.raise()
		case !s.busy: // otherwise the end of its work brings us back
			s.busy = true
			for _, t := range batch {
				t.pending = true
			}
			f.goroutines.Go(func() { f.subscribeAll(s, batch) })
		}
	}
	return next
}

// subscriberFor returns nil if the Link knows no node just now.
func (f *feed) subscriberFor(ctx context.Context, channel string) *subscriber {
	var address string
	if f.sharded {
		address = f.link.MasterOf(ctx, channel)
	} else {
		for _, s := range f.subscribers {
			return s // any node hears a plain message
		}
		address = f.link.LiveNode(ctx)
	}
	if f.subscribers[address] == nil {
		if node := f.link.Nodes()[address]; node != nil {
			f.subscribers[address] = &subscriber{node: node}
		}
	}
	return f.subscribers[address]
}

// signal wakes one goroutine. It remembers a wake-up that comes before that sleeps.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
