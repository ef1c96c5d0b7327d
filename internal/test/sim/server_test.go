package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leash/leash/internal/backend"
)

const entryLasts = 2500 * time.Millisecond

// kind names one of leash's real kinds of lock, whose rules the engine gets through its public handle.
type kind string

const (
	lockKind   kind = backend.LayoutLock
	readKind   kind = backend.LayoutReadWrite
	writeKind  kind = "write lock"
	permitKind kind = backend.LayoutSemaphore
	latchKind  kind = "latch"
)

func kindOf(o backend.Owner) kind {
	if strings.HasSuffix(o.Name, ":write") {
		return writeKind
	}
	return kind(o.Driver.Layout())
}

// entry is an owner in a key, as a holder or as a waiter.
type entry struct {
	name     string
	kind     kind
	client   *client
	deadline time.Duration

	// A holder's.
	lease time.Duration
	depth backend.Counts // zero until it is recounted

	attempt int // that set a waiter's deadline, if it may be handed the lock

	// Of a waiter's last refusal, and how many in a row came of attempts that had no reason.
	askedAt           time.Duration
	version, needless int
}

// key is what the server has of one name. Each step follows docs/format.md, and runs under the world's mutex.
type key struct {
	*world
	name    string
	holders []*entry
	queue   []*entry // by arrival
	entries map[string]*entry
	soonest time.Duration // no place dies before then
	token   int64
	shut    bool // a latch
	opened  int  // how often it has opened
	version int  // counts the changes

	watch // the checker's
}

func (k *key) acquire(c *client, o backend.Owner, ask backend.Attempt) backend.Answer {
	k.sweep()
	k.dropDead()
	if kindOf(o) == latchKind && !k.shut {
		return backend.Answer{Verdict: backend.Open}
	}
	if k.holder(o.Name) == nil {
		for _, name := range ask.Leaving {
			k.leave(name)
		}
		if ahead := k.ahead(o.Name); !k.admits(kindOf(o), ahead) {
			return k.refuse(c, o, ask, ahead)
		}
		k.leave(o.Name)
	}
	k.checkWaits()
	answer := backend.Answer{Verdict: backend.Granted}
	for ; answer.Owners < ask.Owners; answer.Owners++ {
		name := o.Companion(answer.Owners).Name
		if kindOf(o) == permitKind && answer.Owners > 0 && len(k.holders)+len(k.queue) >= k.permits && k.holder(name) == nil {
			break
		}
		k.enter(c, kindOf(o), name, ask.Lease)
	}
	if ask.Fencing != backend.Unfenced {
		k.token++
		answer.Token = k.token
	}
	return answer
}

func (k *key) admits(of kind, ahead []*entry) bool {
	if k.bug == queueIgnored {
		ahead = nil
	}
	switch of {
	case latchKind:
		return false
	case readKind:
		return (k.bug == readsBesideWrite || !slices.ContainsFunc(k.holders, writes)) && !slices.ContainsFunc(ahead, writes)
	case permitKind:
		return len(k.holders)+len(ahead) < k.permits
	}
	return len(k.holders)+len(ahead) == 0
}

func writes(e *entry) bool { return e.kind == writeKind }

func (k *key) enter(c *client, of kind, name string, lease time.Duration) {
	h := k.holder(name)
	if h == nil {
		h = &entry{name: name, kind: of, client: c}
		k.holders = append(k.holders, h)
	}
	h.lease = lease
	k.extend(h, lease)
	k.version++
	k.idleSince = k.now()
}

func (k *key) extend(h *entry, lease time.Duration) {
	if k.bug == leaseCutShort {
		lease -= lease / 20
	}
	h.deadline = max(h.deadline, k.now()+lease)
}

func (k *key) refuse(c *client, o backend.Owner, ask backend.Attempt, ahead []*entry) backend.Answer {
	answer := backend.Answer{RetryIn: -1}
	if kindOf(o) == latchKind {
		answer.LastOpened = fmt.Sprintf("%09d", k.opened)
	}
	if ask.Waiter != nil {
		p := k.stay(c, kindOf(o), o.Name)
		k.checkAttempt(p)
		if c.offers(o, ask) {
			p.attempt, answer.Offered = ask.Number, entryLasts
			if k.bug == offerOverstated {
				answer.Offered *= 2
			}
		}
	}
	switch {
	case k.bug == retryAtOnce:
		answer.RetryIn = 0
	case len(k.holders) > 0 && (kindOf(o) != permitKind || !k.isFree()):
		answer.RetryIn = k.holders[0].deadline - k.now()
	case len(ahead) > 0 && !k.shut:
		answer.RetryIn = ahead[0].deadline - k.now()
	}
	if kindOf(o) == lockKind && len(ahead) > 0 {
		answer.First = ahead[0].name
	}
	return answer
}

func (k *key) renew(name string, lease time.Duration) (held bool) {
	k.sweep()
	h := k.holder(name)
	if h != nil {
		k.extend(h, lease)
	}
	return h != nil
}

func (k *key) recount(name string, depth backend.Counts) (held bool) {
	k.sweep()
	if depth.Exclusive+depth.Shared < 1 {
		k.object(trueDepth, "%s was given the depth %v", name, depth)
	}
	h := k.holder(name)
	if h != nil {
		h.depth = depth
	}
	return h != nil
}

func (k *key) release(o backend.Owner, heldFor time.Duration) (held bool) {
	k.sweep()
	h := k.holder(o.Name)
	if h != nil {
		k.dropHolder(h)
	} else if k.bug != placeLeftBehind {
		k.leave(o.Name)
	}
	switch {
	case kindOf(o) == permitKind:
		k.wake(k.permits - len(k.holders))
	case kindOf(o) == lockKind:
		if !k.handOff(heldFor) {
			k.wake(1)
		}
	case h == nil || len(k.holders) == 0:
		readers := slices.IndexFunc(k.queue, writes)
		if readers < 0 {
			readers = len(k.queue)
		}
		k.wake(max(readers, 1))
	}
	return h != nil
}

func (k *key) update(c *client, changes backend.QueueChanges) {
	mayHaveLed := false
	for _, name := range changes.Leaving {
		if p := k.entries[name]; p == nil && k.bug != leaverWakesNobody || p != nil && p == k.queue[0] {
			mayHaveLed = true // an attempt may have removed it already, and that wakes nobody
		}
		k.leave(name)
	}
	if mayHaveLed {
		k.wake(1)
	}
	for _, name := range slices.Concat(changes.Staying, changes.Joining) {
		k.stay(c, lockKind, name)
	}
}

// setLatch treats the latch's listeners as its queue.
func (k *key) setLatch(shut bool) {
	k.checkWaits()
	k.shut, k.idleSince = shut, k.now()
	if !shut {
		k.opened++
		k.wake(len(k.queue))
		k.queue = nil
		clear(k.entries)
	}
}

func (k *key) wake(waiters int) {
	for _, p := range k.queue[:min(waiters, len(k.queue))] {
		p.client.tell(p.name, 0, backend.Waiter.Wake)
	}
}

func (k *key) holder(name string) *entry {
	for _, h := range k.holders {
		if h.name == name {
			return h
		}
	}
	return nil
}

func (k *key) dropHolder(h *entry) {
	if !k.isFree() {
		k.idleSince = k.now()
	}
	i := slices.Index(k.holders, h)
	k.holders = slices.Delete(k.holders, i, i+1)
	k.version++
}

func (k *key) isFree() bool { return len(k.holders) < k.permits && !k.shut }

func (k *key) sweep() {
	for i, now := len(k.holders)-1, k.now(); i >= 0; i-- {
		if h := k.holders[i]; h.deadline <= now {
			k.checkExpiry(h)
			k.dropHolder(h)
		}
	}
}

func (k *key) ahead(name string) []*entry {
	if p := k.entries[name]; p != nil {
		return k.queue[:slices.Index(k.queue, p)]
	}
	return k.queue
}

func (k *key) stay(c *client, of kind, name string) *entry {
	p := k.entries[name]
	if p == nil {
		p = &entry{name: name, kind: of, client: c}
		k.entries[name], k.queue = p, append(k.queue, p)
	}
	p.deadline, p.attempt = k.now()+entryLasts, 0
	if k.bug == placeLastsLong {
		p.deadline += 2 * entryLasts
	}
	return p
}

func (k *key) leave(name string) {
	if p := k.entries[name]; p != nil {
		i := slices.Index(k.queue, p)
		if i == 0 && k.perPlace {
			k.checkWaits()
			k.idleSince = k.now()
		}
		k.queue = slices.Delete(k.queue, i, i+1)
		delete(k.entries, name)
		k.version++
	}
}

func (k *key) dropDead() {
	now := k.now()
	if now < k.soonest {
		return
	}
	k.soonest = now + entryLasts
	for i := len(k.queue) - 1; i >= 0; i-- {
		if p := k.queue[i]; p.deadline > now {
			k.soonest = min(k.soonest, p.deadline)
		} else {
			k.checkExpiry(p)
			k.leave(p.name)
		}
	}
}
