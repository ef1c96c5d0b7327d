package engine

import (
	"context"
	"strconv"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/watchdog"
)

const (
	// cleanUpFor bounds how long a release is repeated in the background. What it misses expires.
	cleanUpFor = 30 * time.Second
	// courtesy is the head start that Java's waiters get over leash's.
	courtesy = 2 * time.Millisecond
)

// Two of the replies of a release script.
const (
	notHeld     = 0
	heardByJava = 2
)

// identity is how Redis knows one acquisition, as a waiter and then as a holder.
type identity struct {
	*Target
	kind  *Kind
	owner string
	keys  []string // the lock, its queue, and the side keys of its kind
}

func (r request) newIdentity(t *ticket) identity {
	id := identity{Target: r.Target, kind: r.kind}
	suffix := r.kind.OwnerSuffix
	switch {
	case t != nil:
		suffix = "." + strconv.Itoa(t.depth+1)
		id.keys = importerKeys(r.key, t.depth+1)
	case r.kind.KeepsLeases:
		id.keys = []string{r.key, keys.Queue(r.key), keys.Leases(r.key)}
	default:
		id.keys = []string{r.key, keys.Queue(r.key)}
	}
	id.owner = r.engine.newOwner(suffix)
	return id
}

func importerKeys(key string, depth int) []string {
	return []string{key, keys.ImportQueue(key, depth), keys.Leases(key), keys.Queue(key)}
}

// known returns the identity by which to renew and release. Once a grant is exported it keeps a deadline of its own,
// as its importers do, because they extend the key too. The caller holds the Engine's mutex, or has ended the last hold.
func (g *grant) known() identity {
	id := g.identity
	if g.exported && id.kind.Joining != nil {
		id.kind, id.keys = id.kind.Joining, importerKeys(id.key, 1)
	}
	return id
}

// erase removes the owner from the lock and from its queue. It returns the script's outcome,
// and whether an attempt without an answer may have released the lock already.
func (id *identity) erase(deadline time.Time) (outcome int64, repeated bool, failure *link.Failure) {
	l, ctx := id.engine.link, context.Background()
	args := []string{id.owner, id.engine.wakePrefix, "", l.ShardedFlag()}
	if id.kind.Channel != nil {
		args[2] = id.kind.Channel(id.key)
	}
	// The side keys can be spared, as all their entries expire.
	call := link.Call{Script: id.kind.Release, Keys: id.keys, Spare: len(id.keys) - 1, Args: args, Repeatable: true}
	failure = l.Retry(ctx, deadline, func() *link.Failure {
		reply, failure := l.Try(ctx, deadline, call)
		if failure != nil {
			repeated = repeated || failure.MayHaveRun
			return failure
		}
		outcome, _ = reply.AsInt64()
		return nil
	})
	return outcome, repeated, failure
}

// discard erases the owner when nobody waits for the outcome.
func (id *identity) discard() {
	deadline := time.Now().Add(cleanUpFor)
	if outcome, _, _ := id.erase(deadline); outcome == heardByJava {
		time.Sleep(courtesy)
		_, _, _ = id.erase(deadline) // wakes the first in the queue
	}
}

// discard erases a grant whose last hold has ended.
func (g *grant) discard() {
	id := g.known()
	id.discard()
}

// release frees the lock after the last Unlock.
func (g *grant) release() error {
	e, expiry := g.engine, g.lease.Deadline()
	id := g.known()
	outcome, repeated, failure := id.erase(g.patience(expiry))

	e.mu.Lock()
	defer e.mu.Unlock()
	if outcome == heardByJava {
		e.spawn(g.standBack)
	} else {
		g.lane.removeGrant(g)
	}
	switch {
	case failure != nil:
		if failure.Passing {
			e.spawn(g.discard)
		}
		return failure.Err
	case outcome != notHeld, repeated && time.Now().Before(expiry):
		return nil
	}
	return lostBecause(watchdog.ErrGone)
}

// standBack keeps leash's next caller waiting a moment longer. Java's waiters have no place
// in the queue, and would lose nearly every race.
func (g *grant) standBack() {
	time.Sleep(courtesy)
	g.engine.mu.Lock()
	g.lane.removeGrant(g)
	g.engine.mu.Unlock()
	g.discard() // wakes the first in the queue
}

// patience returns when Unlock gives up: there is no point in trying for long after the lease has ended.
func (g *grant) patience(expiry time.Time) time.Time {
	now := time.Now()
	return now.Add(min(g.engine.link.Outage(), max(expiry.Sub(now), time.Second)))
}
