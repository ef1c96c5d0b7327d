package link

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// A server is silent once it has owed an answer for this long, and silentTrips round trips more.
	silentAfter = 250 * time.Millisecond
	silentTrips = 4
	// owedAfterLoss carries a silence over the pause between a lost call and its repeat.
	owedAfterLoss = time.Second
	// recentSeconds is how long a round trip is remembered.
	recentSeconds = 4
)

// Silent reports whether the Link has yet to connect, or the key's server has left all calls unanswered for
// over 250 ms plus four round trips. A call that only waits for its turn does not make it so.
func (l *Link) Silent(key string) bool {
	return l.session.Load() == nil || l.serverOf(key).silent(l.now())
}

// RTT returns the smallest round trip to the key's server in the last few seconds, or 0 if there was none.
func (l *Link) RTT(key string) time.Duration {
	return l.serverOf(key).smallestSince(l.now() - recentSeconds*time.Second)
}

// now is the Link's age: a monotonic time that fits an atomic.
func (l *Link) now() time.Duration { return time.Since(l.born) }

// pulse follows whether and how fast one server answers. Its times come from Link.now.
type pulse struct {
	outstanding atomic.Int32
	quietSince  atomic.Int64 // the last answer, or the first call after a rest
	owedUntil   atomic.Int64 // set by a lost call, cleared by an answer
	// Each holds a second in its upper half, and that second's smallest round trip in microseconds below.
	smallest [recentSeconds]atomic.Int64
}

// asked is followed by one call of ended.
func (p *pulse) asked(now time.Duration) {
	if !p.owes(now) {
		p.quietSince.Store(int64(now))
	}
	p.outstanding.Add(1)
}

// ended takes the call's error. A refusal is an answer too.
func (p *pulse) ended(sent, now time.Duration, err error) {
	if answered(err) {
		p.quietSince.Store(int64(now))
		p.owedUntil.Store(0)
		p.record(now, now-sent)
	} else {
		p.owedUntil.Store(int64(now + owedAfterLoss))
	}
	p.outstanding.Add(-1)
}

func (p *pulse) owes(now time.Duration) bool {
	return p.outstanding.Load() > 0 || int64(now) < p.owedUntil.Load()
}

// silent goes by the last round trips that it knows, however old: a far server is no nearer after a rest.
func (p *pulse) silent(now time.Duration) bool {
	return p.owes(now) && now-time.Duration(p.quietSince.Load()) > silentAfter+silentTrips*p.smallestSince(-1)
}

// record may lose a sample to another of the same instant.
func (p *pulse) record(now, trip time.Duration) {
	second := int64(now / time.Second)
	sample := second<<32 | min(max(trip.Microseconds(), 1), math.MaxUint32)
	smallest := &p.smallest[second%recentSeconds]
	if old := smallest.Load(); old == 0 || old>>32 != second || sample < old {
		smallest.Store(sample)
	}
}

func (p *pulse) smallestSince(oldest time.Duration) (smallest time.Duration) {
	for i := range p.smallest {
		sample := p.smallest[i].Load()
		at, trip := time.Duration(sample>>32)*time.Second, time.Duration(sample&math.MaxUint32)*time.Microsecond
		if trip > 0 && at > oldest && (smallest == 0 || trip < smallest) {
			smallest = trip
		}
	}
	return smallest
}
