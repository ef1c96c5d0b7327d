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
)

// feed holds a set of channels subscribed: on one connection or, if sharded, on one for each master.
// Its goroutine, run, assigns each wanted channel to a subscriber, which has the connection.
//
// It never sends UNSUBSCRIBE, because rueidis panics beyond recovery if the server answers that
// with BUSY or MISCONF. It replaces a connection once half of its subscriptions are unwanted.
type feed struct {
	link    *link.Link
	sharded bool
	// deliver runs on rueidis's reader, or on a subscriber's goroutine. It may take mutexes, but must do no I/O.
	deliver func(channel, message string)
	// denied hears that the server has refused a channel, and lockedOut that it has refused a connection.
	denied    func(channel string, err error)
	lockedOut func(error)

	changed signal // changed tells run to look at the topics again.
	life    context.Context
	end     context.CancelFunc
	start   sync.Once
	tasks   task.Group

	mu          sync.Mutex
	topics      map[string]*topic      // topics are by channel. Only run deletes one, and only if nobody wants it.
	subscribers map[string]*subscriber // subscribers are by address. A subscriber is here until it is retired.
}

type topicState int

const (
	unassigned topicState = iota // It has no subscriber, and gets one at retryAt if it is wanted.
	assigned                     // Its subscriber has yet to hear from the server.
	confirmed                    // Its subscriber receives its messages.
)

// topic is the state of one channel. The feed's mutex guards it.
type topic struct {
	wanted     int // wanted is how many more times want was called than unwant.
	state      topicState
	subscriber *subscriber // subscriber is nil exactly when the topic is unassigned. It is never a retired one.
	failures   int         // failures counts the attempts since the last that was confirmed.
	retryAt    time.Time
}

func newFeed(l *link.Link, sharded bool, deliver func(channel, message string), denied func(string, error), lockedOut func(error)) *feed {
	f := &feed{
		link: l, sharded: sharded, deliver: deliver, denied: denied, lockedOut: lockedOut,
		changed: make(signal, 1), subscribers: map[string]*subscriber{}, topics: map[string]*topic{},
	}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// want has the feed subscribe to the channel until unwant, and reports whether it is subscribed already.
func (f *feed) want(channel string) bool {
	f.start.Do(func() { f.tasks.Go(f.run) })
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.topics[channel]
	if t == nil {
		t = &topic{}
		f.topics[channel] = t
	}
	t.wanted++
	if t.state == unassigned {
		f.changed.raise()
	}
	return t.state == confirmed
}

func (f *feed) unwant(channel string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.topics[channel].wanted--
}

// has reports whether the channel is subscribed just now.
func (f *feed) has(channel string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.topics[channel]
	return t != nil && t.state == confirmed
}

func (f *feed) close() {
	f.end()
	f.tasks.Close()
	f.tasks.Wait(context.Background())
}

func (f *feed) run() {
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for {
		deadline := time.Now().Add(subscribeTimeout)
		for _, channel := range f.due() {
			f.assign(channel, f.addressFor(deadline, channel))
		}
		select {
		case <-f.changed:
		case <-sweep.C:
			f.sweep()
		case <-f.life.Done():
			return
		}
	}
}

// due returns the channels that need a subscriber now.
func (f *feed) due() (channels []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for channel, t := range f.topics {
		if t.wanted > 0 && t.state == unassigned && !now.Before(t.retryAt) {
			channels = append(channels, channel)
		}
	}
	return channels
}

// addressFor returns the server on which to subscribe to the channel, or "". It may wait for the Cluster to say.
func (f *feed) addressFor(deadline time.Time, channel string) string {
	if f.sharded {
		return f.link.MasterOf(f.life, deadline, channel)
	}
	f.mu.Lock()
	for address := range f.subscribers {
		f.mu.Unlock()
		return address // Any node hears a plain message, so one connection is enough.
	}
	f.mu.Unlock()
	return f.link.LiveNode(f.life, deadline)
}

// assign hands an unassigned channel to the subscriber at the address, which it starts if there is none.
func (f *feed) assign(channel, address string) {
	node := f.link.Nodes()[address]
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.topics[channel]
	if node == nil {
		f.postpone(t, 0)
		return
	}
	if f.subscribers[address] == nil {
		f.subscribers[address] = f.startSubscriber(address, node)
	}
	s := f.subscribers[address]
	t.state, t.subscriber = assigned, s
	s.todo = append(s.todo, channel)
	s.work.raise()
}

// postpone unassigns the topic, and puts off the next attempt, for longer with each failure. The caller holds mu.
func (f *feed) postpone(t *topic, least time.Duration) {
	t.failures++
	pause := max(least, task.Backoff(t.failures))
	t.state, t.subscriber, t.retryAt = unassigned, nil, time.Now().Add(pause)
	time.AfterFunc(pause, f.changed.raise)
}

// sweep retires the subscribers whose channels are mostly unwanted, and those of a server that is no longer ours:
// after a Sentinel failover the old master stays reachable but hears nothing.
func (f *feed) sweep() {
	nodes := f.link.Nodes()
	f.mu.Lock()
	defer f.mu.Unlock()
	surplus := map[*subscriber]int{}
	for channel, t := range f.topics {
		switch {
		case t.wanted > 0 || t.state == assigned:
			surplus[t.subscriber]--
		case t.state == unassigned:
			delete(f.topics, channel)
		default:
			surplus[t.subscriber]++
		}
	}
	for address, s := range f.subscribers {
		if surplus[s] >= 0 || nodes[address] == nil {
			f.retire(s, nil)
		}
	}
}

// signal wakes one goroutine. It remembers a wake-up that comes before that goroutine sleeps.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
