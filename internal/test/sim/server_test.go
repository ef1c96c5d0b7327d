package sim

import (
	"slices"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/store"
)

const placeLasts = 2500 * time.Millisecond

func newForm(layout string) *store.Form {
	return &store.Form{Layout: layout, Keys: func(string, int) []string { return nil }}
}

var (
	lockKind   = &engine.Kind{Name: "lock", Form: newForm("lock"), Sole: true, Nesting: engine.TakesTurns, Turns: true}
	writeKind  = &engine.Kind{Name: "write lock", Form: newForm("read-write"), Sole: true, Nesting: engine.TakesTurns, Turns: true}
	readKind   = &engine.Kind{Name: "read lock", Form: newForm("read-write"), Many: true, Nesting: engine.Shares}
	permitKind = &engine.Kind{Name: "semaphore", Form: newForm("semaphore"), Many: true}
	latchKind  = &engine.Kind{Name: "latch", Form: newForm("latch")}
)

// entry is an owner in a key, as a holder or as a waiter.
type entry struct {
	name     string
	form     *store.Form
	client   *client
	deadline time.Duration

	// A holder's.
	lease time.Duration
	depth store.Depth // zero until it is recounted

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
	places  map[string]*entry
	soonest time.Duration // no place dies before then
	token   int64
	shut    bool // a latch
	version int  // counts the changes

	watch // the checker's
}

func (k *key) acquire(c *client, o *store.Owner, ask store.Ask) store.Answer {
	k.sweep()
	k.dropDead()
	if o.Form == latchKind.Form && !k.shut {
		return store.Answer{Verdict: store.Open}
	}
	if k.holder(o.Name) == nil {
		for _, name := range ask.Leaving {
			k.leave(name)
		}
		if ahead := k.ahead(o.Name); !k.admits(o.Form, ahead) {
			return k.refuse(c, o, ask, ahead)
		}
		k.leave(o.Name)
	}
	k.checkWaits()
	answer := store.Answer{Verdict: store.Granted}
	for ; answer.Owners < ask.Owners; answer.Owners++ {
		name := o.Companion(answer.Owners).Name
		if o.Form == permitKind.Form && answer.Owners > 0 && len(k.holders)+len(k.queue) >= k.permits && k.holder(name) == nil {
			break
		}
		k.enter(c, o.Form, name, ask.Lease)
	}
	if ask.Fencing != store.Unfenced {
		k.token++
		answer.Token = k.token
	}
	return answer
}

func (k *key) admits(form *store.Form, ahead []*entry) bool {
	if k.bug == queueIgnored {
		ahead = nil
	}
	switch form {
	case latchKind.Form:
		return false
	case readKind.Form:
		return (k.bug == readsBesideWrite || !slices.ContainsFunc(k.holders, writes)) && !slices.ContainsFunc(ahead, writes)
	case permitKind.Form:
		return len(k.holders)+len(ahead) < k.permits
	}
	return len(k.holders)+len(ahead) == 0
}

func writes(e *entry) bool { return e.form == writeKind.Form }

func (k *key) enter(c *client, form *store.Form, name string, lease time.Duration) {
	h := k.holder(name)
	if h == nil {
		h = &entry{name: name, form: form, client: c}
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

func (k *key) refuse(c *client, o *store.Owner, ask store.Ask, ahead []*entry) store.Answer {
	answer := store.Answer{RetryIn: -1}
	if ask.Waiter != nil {
		p := k.stay(c, o.Form, o.Name)
		if k.checkAttempt(p); c.offers(o, ask) {
			p.attempt, answer.Offered = ask.Attempt, placeLasts
			if k.bug == offerOverstated {
				answer.Offered *= 2
			}
		}
	}
	switch {
	case k.bug == retryAtOnce:
		answer.RetryIn = 0
	case len(k.holders) > 0 && (o.Form != permitKind.Form || !k.isFree()):
		answer.RetryIn = k.holders[0].deadline - k.now()
	case len(ahead) > 0 && !k.shut:
		answer.RetryIn = ahead[0].deadline - k.now()
	}
	if o.Form == lockKind.Form && len(ahead) > 0 {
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

func (k *key) recount(name string, depth store.Depth) (held bool) {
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

func (k *key) release(o *store.Owner, busy time.Duration) (held bool) {
	k.sweep()
	h := k.holder(o.Name)
	if h != nil {
		k.dropHolder(h)
	} else if k.bug != placeLeftBehind {
		k.leave(o.Name)
	}
	switch {
	case o.Form == permitKind.Form:
		k.wake(k.permits - len(k.holders))
	case o.Form == lockKind.Form:
		if !k.handOff(busy) {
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

func (k *key) keep(c *client, places store.Places) {
	mayHaveLed := false
	for _, name := range places.Leaving {
		if p := k.places[name]; p == nil && k.bug != leaverWakesNobody || p != nil && p == k.queue[0] {
			mayHaveLed = true // an attempt may have removed it already, and that wakes nobody
		}
		k.leave(name)
	}
	if mayHaveLed {
		k.wake(1)
	}
	for _, name := range slices.Concat(places.Staying, places.Joining) {
		k.stay(c, lockKind.Form, name)
	}
}

// setLatch treats the latch's listeners as its queue.
func (k *key) setLatch(shut bool) {
	k.checkWaits()
	k.shut, k.idleSince = shut, k.now()
	if !shut {
		k.wake(len(k.queue))
		k.queue = nil
		clear(k.places)
	}
}

func (k *key) wake(waiters int) {
	for _, p := range k.queue[:min(waiters, len(k.queue))] {
		p.client.tell(p.name, 0, store.Waiter.Wake)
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
	if p := k.places[name]; p != nil {
		return k.queue[:slices.Index(k.queue, p)]
	}
	return k.queue
}

func (k *key) stay(c *client, form *store.Form, name string) *entry {
	p := k.places[name]
	if p == nil {
		p = &entry{name: name, form: form, client: c}
		k.places[name], k.queue = p, append(k.queue, p)
	}
	p.deadline, p.attempt = k.now()+placeLasts, 0
	if k.bug == placeLastsLong {
		p.deadline += 2 * placeLasts
	}
	return p
}

func (k *key) leave(name string) {
	if p := k.places[name]; p != nil {
		i := slices.Index(k.queue, p)
		if i == 0 && k.perPlace {
			k.checkWaits()
			k.idleSince = k.now()
		}
		k.queue = slices.Delete(k.queue, i, i+1)
		delete(k.places, name)
		k.version++
	}
}

func (k *key) dropDead() {
	now := k.now()
	if now < k.soonest {
		return
	}
	k.soonest = now + placeLasts
	for i := len(k.queue) - 1; i >= 0; i-- {
		if p := k.queue[i]; p.deadline > now {
			k.soonest = min(k.soonest, p.deadline)
		} else {
			k.checkExpiry(p)
			k.leave(p.name)
		}
	}
}
