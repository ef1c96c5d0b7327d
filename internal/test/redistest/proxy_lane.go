package redistest

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// parcel is a frame in transit, or the end of the stream.
type parcel struct {
	data []byte
	last bool
	trap *trap
	due  time.Time
}

// lane is one direction of a link: an unbounded delay line.
type lane struct {
	link    *link
	holding atomic.Bool // a trap has stopped the lane
	wake    chan struct{}

	// Owned by deliver. Write errors are ignored: the reader of the same
	// connection sees it end, and closes the link in order.
	out *bufio.Writer

	mu    sync.Mutex
	queue []parcel
}

func newLane(l *link, to net.Conn) *lane {
	return &lane{link: l, out: bufio.NewWriter(to), wake: make(chan struct{}, 1)}
}

func (n *lane) push(p parcel) {
	p.due = n.link.proxy.due()
	n.mu.Lock()
	n.queue = append(n.queue, p)
	n.mu.Unlock()
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// deliver writes parcels in order until the stream ends or the link closes.
func (n *lane) deliver() {
	for n.await(n.wake) {
		n.mu.Lock()
		batch := n.queue
		n.queue = nil
		n.mu.Unlock()
		for _, p := range batch {
			if !n.awaitTime(p.due) || !n.awaitHeal() || !n.spring(p.trap) {
				return
			}
			if p.last {
				_ = n.out.Flush()
				return
			}
			_, _ = n.out.Write(p.data)
		}
	}
}

// spring applies a trap, if any, and reports whether its parcel goes on.
func (n *lane) spring(t *trap) bool {
	if t == nil {
		return true
	}
	_ = n.out.Flush()
	if t.released == nil {
		n.link.close()
		close(t.fired)
		return false
	}
	n.holding.Store(true)
	defer n.holding.Store(false)
	close(t.fired)
	return n.await(t.released) && n.awaitHeal()
}

// await sends what is buffered and waits for event. Like the other waits, it
// returns false if the link closes first.
func (n *lane) await(event <-chan struct{}) bool {
	_ = n.out.Flush()
	select {
	case <-event:
		return true
	case <-n.link.closed:
		return false
	}
}

func (n *lane) awaitHeal() bool {
	healed := n.link.proxy.blackHole()
	return healed == nil || n.await(healed)
}

func (n *lane) awaitTime(due time.Time) bool {
	wait := time.Until(due)
	if wait <= 0 {
		return true
	}
	arrived := make(chan struct{})
	defer time.AfterFunc(wait, func() { close(arrived) }).Stop()
	return n.await(arrived)
}
