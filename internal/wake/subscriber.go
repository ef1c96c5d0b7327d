package wake

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
)

// subscriber is a feed's connection to one server. It works on a goroutine of its own, so a dead server holds up no other.
type subscriber struct {
	node rueidis.Client
	conn rueidis.DedicatedClient // nil until it has dialled; owned by subscribeAll while busy

	busy, broken bool // guarded by the feed's mutex
}

func (s *subscriber) close() {
	if s.conn != nil {
		s.conn.Close()
	}
}

// subscribeAll settles each topic, and ends the subscriber's spell of work.
func (f *feed) subscribeAll(s *subscriber, batch map[string]*topic) {
	var lost error
	var pause time.Duration
	if s.conn == nil {
		lost = f.dial(s)
		if _, refused := rueidis.IsRedisErr(lost); refused && !link.Retryable(lost) {
			pause = retryLoginAfter
			f.lockedOut(lost)
		}
	}
	for channel, t := range batch {
		if lost == nil {
			if lost = f.subscribe(s, channel, t); lost == nil {
				continue
			}
		}
		f.link.SetMaster(keys.Slot(channel), "")
		f.mu.Lock()
		t.pending = false
		t.postpone(pause)
		f.mu.Unlock()
	}
	f.mu.Lock()
	s.busy, s.broken = false, s.broken || lost != nil
	f.mu.Unlock()
	f.changed.raise()
}

// subscribe settles the topic, unless it returns the error with which the connection was lost.
func (f *feed) subscribe(s *subscriber, channel string, t *topic) error {
	ctx, cancel := context.WithTimeout(f.life, subscribeTimeout)
	defer cancel()
	var err error
	if f.sharded {
		err = s.conn.Do(ctx, s.conn.B().Ssubscribe().Channel(channel).Build()).Error()
	} else {
		err = s.conn.Do(ctx, s.conn.B().Subscribe().Channel(channel).Build()).Error()
	}
	refusal, refused := rueidis.IsRedisErr(err)
	if err != nil && !refused {
		return err
	}
	f.mu.Lock()
	t.pending = false
	switch {
	case err == nil:
		t.subscriber, t.failures = s, 0
	case link.Retryable(err):
		to, _ := refusal.IsMoved()
		f.link.SetMaster(keys.Slot(channel), to)
		t.postpone(0)
	default:
		t.postpone(retryDeniedAfter)
	}
	f.mu.Unlock()
	if err == nil {
		f.deliver(channel, subscribed)
	} else if !link.Retryable(err) {
		f.denied(channel, err)
	}
	return nil
}

func (f *feed) dial(s *subscriber) error {
	s.conn, _ = s.node.Dedicate() // its release function would send UNSUBSCRIBE; Close does not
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
	select {
	case err := <-closed: // from SUBSCRIBE, a refused login would look like a denied channel
		return cmp.Or(err, rueidis.ErrClosing)
	default:
	}
	f.goroutines.Go(func() {
		select {
		case <-closed: //nolint:errcheck // whatever the reason, the cure is a new connection
			lost()
		case <-f.life.Done():
		}
	})
	return nil
}
