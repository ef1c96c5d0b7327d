package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/scripts"
)

const (
	// probeKeys all fall on one of two equal shards once in two thousand million times.
	probeKeys = 32
	// A proxy may gain shards without a word, so evidence that is in use is renewed.
	probeAgainAfter = time.Minute
	// probeRetryAfter spares a server that fails the probe, as one whose memory is full does.
	probeRetryAfter = time.Second
)

var (
	plantScript = scripts.Load("probe/plant")
	clearScript = scripts.Load("probe/clear")
)

// keyspace is what the Link knows of how far a script sees.
type keyspace struct {
	split   atomic.Bool  // for good; it overrules the rest
	whole   atomic.Bool  // the last probe that ran found one keyspace
	denied  atomic.Bool  // the last probe was refused, as by an ACL
	greeted atomic.Bool  // the server has answered HELLO, which Envoy does not
	probeAt atomic.Int64 // when the next is due, by Link.now
	probing errand
	keys    []string // the probe's own
}

// OneKeyspace reports whether one script is known to see every key, so that a call may span slots.
// It never blocks: the first time it says no, and starts a probe. After a CROSSSLOT it says no for good.
func (l *Link) OneKeyspace() bool {
	if l.session.Load() == nil || l.Split() {
		return false
	}
	if l.probeIsDue() {
		l.begin(&l.keyspace.probing, l.probe)
	}
	return l.keyspace.whole.Load()
}

// OneServer is OneKeyspace for a call whose reply would not show that it went to the wrong shard.
// It says no behind a proxy such as Envoy, which gains a shard without a word.
func (l *Link) OneServer() bool { return l.keyspace.greeted.Load() && l.OneKeyspace() }

// Split reports whether a call is known to be confined to one slot. Until a probe has run, this and OneKeyspace are both false.
func (l *Link) Split() bool { return l.keyspace.split.Load() || l.Clustered() }

// ProbeKeyspace waits until OneKeyspace or Split is true, or the server has denied the probe. The Link must have connected.
// Its failure never counts as having run, as the probe touches nothing of the caller's.
func (l *Link) ProbeKeyspace(ctx context.Context, deadline time.Time) *Failure {
	if l.OneKeyspace() || l.Split() || l.keyspace.denied.Load() {
		return nil
	}
	return l.await(ctx, deadline, l.begin(&l.keyspace.probing, l.probe))
}

// DoubtKeyspace drops the evidence for one keyspace, until a new probe has found it again.
func (l *Link) DoubtKeyspace() {
	l.keyspace.whole.Store(false)
	l.keyspace.probeAt.Store(0)
}

func (l *Link) probeIsDue() bool { return l.now() >= time.Duration(l.keyspace.probeAt.Load()) }

// probe returns an error if it should be repeated soon.
func (l *Link) probe() error {
	k := &l.keyspace
	if k.whole.Load() && !l.probeIsDue() {
		return nil // another has just ended
	}
	k.probeAt.Store(int64(l.now() + probeRetryAfter))
	found, left, err := l.plantAndLook()
	switch {
	case crossSlot(err), err == nil && left > 0:
		k.split.Store(true)
	case err == nil && found == probeKeys:
		k.whole.Store(true)
	case err == nil:
		return errs.ErrSilent // the keys expired or were evicted, which proves nothing
	case !answered(err) || Retryable(err):
		if readOnly(err) && l.session.Load().lone() {
			l.redial()
		}
		return err
	}
	k.denied.Store(err != nil)
	k.probeAt.Store(int64(l.now() + probeAgainAfter))
	return nil
}

// plantAndLook has a script write keys of many slots, deletes each by a command of its own, and has a script delete the rest.
// Where scripts go to the shard of their first key, there is a rest. It takes one round trip, and leaves nothing.
func (l *Link) plantAndLook() (found, left int64, err error) {
	k := &l.keyspace
	if k.keys == nil {
		k.keys = keys.Probes(l.config.Prefix, rand.Text(), probeKeys)
	}
	client := l.session.Load().client
	batch := []rueidis.Completed{Call{Script: plantScript, Keys: k.keys}.command(client, true)}
	for _, key := range k.keys {
		batch = append(batch, client.B().Del().Key(key).Build())
	}
	batch = append(batch, Call{Script: clearScript, Keys: k.keys}.command(client, true))

	sent := l.now()
	l.anyServer.asked(sent)
	results := client.DoMulti(l.life, batch...)
	l.anyServer.ended(sent, l.now(), results[0].NonRedisError())

	counts := make([]int64, len(results))
	for i, result := range results {
		var failed error
		counts[i], failed = result.AsInt64()
		err = cmp.Or(err, failed)
	}
	for _, count := range counts[1 : 1+probeKeys] {
		found += count
	}
	return found, counts[1+probeKeys], err
}

// errand is background work that concurrent callers share, and that goes on if they give up.
type errand struct {
	mu      sync.Mutex
	running *connecting
}

// begin starts work unless it is running. It returns nil after Close.
func (l *Link) begin(e *errand, work func() error) *connecting {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running == nil {
		run := &connecting{done: make(chan struct{})}
		if l.Go(func() {
			defer close(run.done)
			run.err = work()
			e.mu.Lock()
			defer e.mu.Unlock()
			e.running = nil
		}) {
			e.running = run
		}
	}
	return e.running
}
