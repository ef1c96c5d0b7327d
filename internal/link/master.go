package link

import (
	"context"
	"sync/atomic"

	"github.com/redis/rueidis"
)

const (
	// sharedLimit bounds the calls of one urgency that a shared connection has written and Redis has not answered.
	// An urgent call is behind no more than that.
	sharedLimit = 1024
	// ringScale gives rueidis a ring for both limits, and a ping behind each abandoned call. It ignores contexts once the ring is full.
	ringScale = 12

	// The limits on pooled connections leave part of the pool to the subscribers. So nothing ever waits
	// in rueidis's pool, which miscounts a wait that times out.
	smallestPool   = 16
	ordinaryPooled = 8
	urgentPooled   = 4
	// callsPerWait is how many Replicated calls can share one WAIT.
	callsPerWait = 256
)

// master is the Link's account of one master.
type master struct {
	latencyTracker
	address          string // address never changes. It is "" in the slot map's fallback.
	ordinary, urgent queues
	// stale is set when an error suggests that the master has lost its slots, and cleared when the slot map is loaded.
	// If a load clears it after an error that is newer than its reply, the next error sets it again.
	stale atomic.Bool
}

// queues are a master's ways in for the calls of one urgency.
type queues struct {
	// shared is for the shared connection. A call that is not combined skips the queue, and only takes a permit of its limit.
	shared queue
	// replicated is for the pooled connections. Each permit of its limit stands for one of them.
	replicated queue
}

func newMaster(address string) *master {
	newQueues := func(pooled int) queues {
		return queues{
			shared:     queue{limit: make(inFlightLimit, sharedLimit), batchSize: mostSteps},
			replicated: queue{limit: make(inFlightLimit, pooled), batchSize: callsPerWait, address: address},
		}
	}
	return &master{address: address, ordinary: newQueues(ordinaryPooled), urgent: newQueues(urgentPooled)}
}

func (m *master) queuesFor(call *Call) *queues {
	if call.Urgent {
		return &m.urgent
	}
	return &m.ordinary
}

// inFlightLimit has an element for each permit that is taken. A channel serves its blocked senders
// in order of arrival, and lets one leave in constant time.
type inFlightLimit chan struct{}

func (limit inFlightLimit) release()   { <-limit }
func (limit inFlightLimit) full() bool { return len(limit) == cap(limit) }

// admit waits for a permit. If it fails, it has taken none.
func (l *Link) admit(ctx context.Context, limit inFlightLimit) error {
	select {
	case limit <- struct{}{}: // Trying this alone first is much cheaper than a choice of three.
	default:
		select {
		case limit <- struct{}{}:
		case <-ctx.Done():
			return unsentError{ctx.Err()}
		case <-l.life.Done():
			return unsentError{rueidis.ErrClosing}
		}
	}
	// If the permit came just as ctx ended, ctx wins, so that the call is known not to have run.
	if err := ctx.Err(); err != nil {
		limit.release()
		return unsentError{err}
	}
	return nil
}
