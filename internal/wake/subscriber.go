package wake

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/link"
)

const (
	// retryDeniedAfter spares a server that refuses a channel.
	retryDeniedAfter = time.Minute
	// retryLoginAfter spares a server that turns the login down. The next token may be a fresh one.
	retryLoginAfter = 2 * time.Second
)

// subscriber is a feed's connection to one server. It has a goroutine of its own, so a dead server holds up no other.
// It never reconnects: it is retired, and the feed assigns its channels again.
type subscriber struct {
	address string
	life    context.Context // life ends when the subscriber is retired or the feed is closed. Its goroutine then ends.
	end     context.CancelFunc
	work    signal   // work tells the goroutine that todo has grown.
	todo    []string // todo has the channels for which SUBSCRIBE has yet to be sent. The feed's mutex guards it.
}

func (f *feed) startSubscriber(address string, node rueidis.Client) *subscriber {
	s := &subscriber{address: address, work: make(signal, 1)}
	s.life, s.end = context.WithCancel(f.life)
	f.tasks.Go(func() {
		conn, _ := node.Dedicate() // Its release function would send UNSUBSCRIBE. Close does not.
		defer conn.Close()
		err := f.serve(s, conn)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.retire(s, err)
	})
	return s
}

// serve subscribes to the channels that the subscriber is given. It returns the error with which the connection was lost,
// or nil if the subscriber's life has ended.
func (f *feed) serve(s *subscriber, conn rueidis.DedicatedClient) error {
	closed := conn.SetPubSubHooks(rueidis.PubSubHooks{
		OnMessage: func(m rueidis.PubSubMessage) { f.deliver(m.Channel, m.Message) },
		OnSubscription: func(m rueidis.PubSubSubscription) {
			if m.Kind == "sunsubscribe" { // The slot has moved to another node.
				s.end()
			}
		},
	})
	// A failed dial is noticed first, because in the reply to SUBSCRIBE a refused login would look like a denied channel.
	select {
	case err := <-closed:
		if loginRefused(err) {
			f.lockedOut(err)
		}
		return cmp.Or(err, rueidis.ErrClosing)
	default:
	}
	for {
		select {
		case <-s.work:
		case err := <-closed:
			return cmp.Or(err, rueidis.ErrClosing)
		case <-s.life.Done():
			return nil
		}
		f.mu.Lock()
		channels := s.todo
		s.todo = nil
		f.mu.Unlock()
		for _, channel := range channels {
			if err := f.subscribe(s, conn, channel); err != nil {
				return err
			}
		}
	}
}

func loginRefused(err error) bool {
	_, refused := rueidis.IsRedisErr(err)
	return refused && !link.Retryable(err)
}

// subscribe confirms or postpones the channel's topic, unless it returns the error with which the connection was lost.
func (f *feed) subscribe(s *subscriber, conn rueidis.DedicatedClient, channel string) error {
	ctx, cancel := context.WithTimeout(s.life, subscribeTimeout)
	defer cancel()
	var err error
	if f.sharded {
		err = conn.Do(ctx, conn.B().Ssubscribe().Channel(channel).Build()).Error()
	} else {
		err = conn.Do(ctx, conn.B().Subscribe().Channel(channel).Build()).Error()
	}
	if _, refused := rueidis.IsRedisErr(err); err != nil && !refused {
		return err
	}
	f.mu.Lock()
	switch t := f.topics[channel]; {
	case t == nil || t.subscriber != s:
		// The subscriber was retired while it waited, and the retirement wins. Its successor subscribes again.
	case err == nil:
		t.state, t.failures = confirmed, 0
	case link.Retryable(err):
		f.link.NoteMasterError(channel, err)
		f.postpone(t, 0)
	default:
		f.postpone(t, retryDeniedAfter)
	}
	f.mu.Unlock()
	if err == nil {
		f.deliver(channel, subscribed)
	} else if !link.Retryable(err) {
		f.denied(channel, err)
	}
	return nil
}

// retire ends the subscriber, and unassigns its topics. cause is nil unless its connection failed. The caller holds the feed's mutex.
// The sweep and the subscriber's own goroutine may both retire it. The first does the work, and the second finds it done.
func (f *feed) retire(s *subscriber, cause error) {
	if f.subscribers[s.address] != s {
		return
	}
	delete(f.subscribers, s.address)
	s.end()
	for channel, t := range f.topics {
		switch {
		case t.subscriber != s:
		case t.state == confirmed || cause == nil:
			t.state, t.subscriber = unassigned, nil
		case loginRefused(cause):
			f.postpone(t, retryLoginAfter)
		default:
			f.link.NoteMasterError(channel, cause)
			f.postpone(t, 0)
		}
	}
	f.changed.raise()
}
