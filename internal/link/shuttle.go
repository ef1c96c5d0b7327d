package link

import (
	"container/list"
	"context"
	"sync"

	"github.com/redis/rueidis"
)

// A shuttle is a goroutine that takes Replicated calls to one master on a pooled connection, with one WAIT for all.
// Shuttles leave part of the pool to the subscribers, so nothing ever waits in rueidis's pool, which miscounts
// a wait that times out.
const (
	smallestPool     = 16
	ordinaryShuttles = 8
	urgentShuttles   = 4
	shuttleSeats     = 256
)

// passenger is one sending of a Replicated call.
type passenger struct {
	call               Call
	asking, withSource bool

	place *list.Element // nil once it has boarded; guarded by depot.mu
	done  chan struct{}
	reply Reply // these two may be read once done is closed
	err   error
}

// depot has the shuttles of one urgency.
type depot struct {
	shuttles int // for each master, at most

	mu    sync.Mutex
	stops map[string]*stop // by address, while they have a shuttle
}

type stop struct {
	waiting  list.List // of *passenger, in order of arrival
	shuttles int
}

// travel returns a channel if the passenger had boarded when ctx ended.
func (l *Link) travel(ctx context.Context, address string, p *passenger) (Reply, <-chan struct{}, error) {
	if err := ctx.Err(); err != nil {
		return Reply{}, nil, unsentError{err}
	}
	d := &l.ordinaryDepot
	if p.call.Urgent {
		d = &l.urgentDepot
	}
	s, needsShuttle := d.join(address, p)
	if needsShuttle && !l.Go(func() { l.shuttle(d, address, s) }) {
		l.shuttle(d, address, s) // after Close, it fails them all at once
	}
	select {
	case <-p.done:
		return p.reply, nil, p.err
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.place == nil {
		return Reply{}, p.done, ctx.Err()
	}
	s.waiting.Remove(p.place)
	return Reply{}, nil, unsentError{ctx.Err()}
}

func (d *depot) join(address string, p *passenger) (s *stop, needsShuttle bool) {
	p.done = make(chan struct{})
	d.mu.Lock()
	defer d.mu.Unlock()
	if s = d.stops[address]; s == nil {
		s = &stop{}
		d.stops[address] = s
	}
	p.place = s.waiting.PushBack(p)
	if needsShuttle = s.shuttles < d.shuttles; needsShuttle {
		s.shuttles++
	}
	return s, needsShuttle
}

// board retires the shuttle if nobody waits.
func (d *depot) board(address string, s *stop) (load []*passenger) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(load) < shuttleSeats && s.waiting.Len() > 0 {
		p := s.waiting.Remove(s.waiting.Front()).(*passenger)
		p.place = nil
		load = append(load, p)
	}
	if len(load) == 0 {
		if s.shuttles--; s.shuttles == 0 {
			delete(d.stops, address)
		}
	}
	return load
}

func (l *Link) shuttle(d *depot, address string, s *stop) {
	for load := d.board(address, s); len(load) > 0; load = d.board(address, s) {
		l.carry(address, load)
		for _, p := range load {
			if p.err != nil {
				l.learn(p.call.key(), p.err)
			}
			close(p.done)
		}
	}
}

// carry makes one round trip, and gives each passenger its reply or error.
func (l *Link) carry(address string, load []*passenger) {
	node := l.Nodes()[address]
	if node == nil || l.life.Err() != nil {
		for _, p := range load {
			p.err = rueidis.ErrNoSlot
		}
		return
	}
	batch := make([]rueidis.Completed, 0, len(load)+1)
	for _, p := range load {
		if p.asking {
			batch = append(batch, node.B().Asking().Build())
		}
		batch = append(batch, p.call.command(node, p.withSource))
	}
	batch = append(batch, node.B().Wait().Numreplicas(int64(l.config.Replicas)).Timeout(l.config.ReplicaWait.Milliseconds()).Build())

	ctx, cancel := context.WithTimeout(l.life, l.config.ReplicaWait+l.config.Options.ConnWriteTimeout)
	defer cancel()
	s, sent := l.serverOf(load[0].call.key()), l.now()
	s.asked(sent)
	results := node.DoMulti(ctx, batch...)
	s.ended(sent, l.now(), results[0].NonRedisError())

	replicas, waitErr := results[len(results)-1].AsInt64() // a failed WAIT acknowledges nothing
	for _, p := range load {
		if p.asking {
			results = results[1:]
		}
		p.reply, p.err = replyOf(results[0])
		p.reply.Unacknowledged, p.reply.waitErr = replicas < int64(l.config.Replicas), waitErr
		results = results[1:]
	}
}
