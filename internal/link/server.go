package link

import (
	"context"
	"sync"

	"github.com/redis/rueidis"
)

const (
	// roomSize bounds the calls of one urgency that a shared connection has written and Redis has not answered.
	// An urgent call is behind no more than that.
	roomSize = 1024
	// ringScale gives rueidis a ring of twice both rooms. It ignores contexts once the ring is full.
	ringScale = 12
)

// room has an element for each call that was admitted. A channel serves its blocked senders
// in order of arrival, and lets one leave in constant time.
type room chan struct{}

func (r room) tryEnter() bool {
	select {
	case r <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r room) leave() { <-r }

// server is the Link's account of one master's shared connection.
type server struct {
	pulse
	address          string // "" unless it is a Cluster's node
	ordinary, urgent room

	mu        sync.Mutex
	abandoned []room // an entry for each place that a call without a caller still takes
	sweeping  bool
}

func newServer(address string) *server {
	return &server{address: address, ordinary: make(room, roomSize), urgent: make(room, roomSize)}
}

// enter waits in line for a place in the call's room. If it fails, the call has no place.
func (l *Link) enter(ctx context.Context, s *server, call Call) (room, error) {
	r := s.ordinary
	if call.Urgent {
		r = s.urgent
	}
	if !r.tryEnter() {
		l.rechart()
		select {
		case r <- struct{}{}:
		case <-ctx.Done():
			return nil, unsentError{ctx.Err()}
		case <-l.life.Done():
			return nil, unsentError{rueidis.ErrClosing}
		}
	}
	if err := ctx.Err(); err != nil {
		r.leave()
		return nil, unsentError{err}
	}
	return r, nil
}

// sendAdmitted sends a call that has a place in r, and gives up the place once Redis has answered.
func (l *Link) sendAdmitted(ctx context.Context, s *server, r room, call Call) (Reply, error) {
	sent := l.now()
	s.asked(sent)
	reply, err := send(ctx, l.session.Load().client, call)
	s.ended(sent, l.now(), err)
	if answered(err) || ctx.Err() == nil {
		r.leave()
		return reply, err
	}
	l.noteTrouble() // it may have been written only now, after its caller's trouble was cleared
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = append(s.abandoned, r)
	if !s.sweeping {
		key := call.key() // the caller may reuse call.Keys
		s.sweeping = l.Go(func() { l.sweep(s, key) })
	}
	return reply, err
}

// sweep frees the places of abandoned calls. rueidis does not tell when their replies come, so it sends
// a command behind them: when that returns, they have been answered or their connection is gone.
func (l *Link) sweep(s *server, key string) {
	marker := Call{Args: []string{"PING"}}
	if l.Clustered() && key != "" {
		marker = Call{Args: []string{"EXISTS"}, Keys: []string{key}}
	}
	for places := s.takeAbandoned(); len(places) > 0; places = s.takeAbandoned() {
		sent := l.now()
		s.asked(sent)
		_, err := send(l.life, l.session.Load().client, marker)
		s.ended(sent, l.now(), err)
		for _, r := range places {
			r.leave()
		}
	}
}

func (s *server) takeAbandoned() []room {
	s.mu.Lock()
	defer s.mu.Unlock()
	places := s.abandoned
	s.abandoned, s.sweeping = nil, len(places) > 0
	return places
}
