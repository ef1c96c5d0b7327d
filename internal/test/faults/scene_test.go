package faults

import (
	"context"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// renewals records when each name's latest renewals were sent.
type renewals struct {
	mu           sync.Mutex
	good, failed map[string]time.Time
	lastError    error
}

// renewing returns a client with the given lease, and the record of its renewals.
func (f *fixture) renewing(url string, lease time.Duration, opts ...leash.Option) (*leash.Client, *renewals) {
	f.Helper()
	r := &renewals{good: map[string]time.Time{}, failed: map[string]time.Time{}}
	return f.open(url, append(opts, leash.WithLease(lease), leash.WithObserver(r.observe))...), r
}

func (r *renewals) observe(_ context.Context, e leash.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case e.Op != event.Renew:
	case e.Err == nil:
		r.good[e.Name] = e.Start
	default:
		r.failed[e.Name], r.lastError = e.Start, e.Err
	}
}

func (r *renewals) since(moment time.Time, name string) (good, failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.good[name].After(moment), r.failed[name].After(moment)
}

func (r *renewals) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastError
}

// await requires that the hold lives until a renewal that was sent after moment has succeeded.
func (r *renewals) await(f *fixture, moment time.Time, name string, h *leash.Hold) {
	f.Helper()
	f.eventually("a renewal of "+name, func() bool {
		good, _ := r.since(moment, name)
		if cause := context.Cause(h.Context()); cause != nil {
			f.Fatalf("%v; the last failed renewal: %v", cause, r.failure())
		}
		return good
	})
}

// scene is a lock of every kind and a latch, all in one slot, each held by one client and awaited by another.
type scene struct {
	*fixture
	slot           int
	holder, waiter *leash.Client
	renewals       *renewals
	parts          []part
	latch          string
	latchOpened    <-chan error
}

type part struct {
	kind    kind
	name    string
	hold    *leash.Hold
	waiting <-chan outcome
}

// inSlot makes a name without a hash tag, as most are.
func inSlot(base string, slot int) string { return keys.InSlot(base+":", slot) }

func (f *fixture) stage(slot int, lease time.Duration, opts ...leash.Option) *scene {
	f.Helper()
	s := &scene{fixture: f, slot: slot, latch: inSlot("latch", slot)}
	s.holder, s.renewals = f.renewing(f.url, lease, opts...)
	s.waiter = f.client(append(opts, leash.WithLease(lease))...)
	f.ok(errorOf(s.holder.GetCountDownLatch(s.latch).TrySetCount(f.ctx, 1)))
	s.latchOpened = start(func() error { return s.waiter.GetCountDownLatch(s.latch).Wait(f.ctx) })
	for _, k := range kinds {
		p := part{kind: k, name: inSlot(k.name, slot)}
		p.hold = f.seat(s.holder, k, p.name).lock()
		p.waiting = f.rival(s.waiter, k, p.name).wait()
		s.parts = append(s.parts, p)
	}
	return s
}

// isRenewed waits for a fresh renewal of every hold, and requires that no waiter has got in or given up.
func (s *scene) isRenewed() {
	s.Helper()
	now := time.Now()
	for _, p := range s.parts {
		s.renewals.await(s.fixture, now, p.name, p.hold)
	}
	s.isUndisturbed()
}

func (s *scene) isUndisturbed() {
	s.Helper()
	for _, p := range s.parts {
		s.isLive(p.hold)
		if len(p.waiting) > 0 {
			s.Fatalf("the waiter for the held %s returned, with error %v", p.kind.name, (<-p.waiting).err)
		}
	}
	if len(s.latchOpened) > 0 {
		s.Fatalf("the wait for the closed latch returned, with error %v", <-s.latchOpened)
	}
}

func (s *scene) unlock() {
	s.Helper()
	for _, p := range s.parts {
		s.ok(p.hold.Unlock())
	}
}

// finish requires that every waiter gets in after its holder.
func (s *scene) finish() {
	s.Helper()
	s.unlock()
	s.admitWaiters()
}

func (s *scene) admitWaiters() {
	s.Helper()
	for _, p := range s.parts {
		s.ok(s.granted(p.waiting).Unlock())
	}
	// A countdown that meets a dead connection is not repeated for us. From 1, repeating it is harmless.
	s.eventually("the countdown", func() bool { return s.holder.GetCountDownLatch(s.latch).CountDown(s.ctx) == nil })
	s.ok(receive(s.fixture, s.latchOpened))
}

// awaitSubscriber waits until one of the nodes has a client that listens for its waiters' wake-ups.
func (f *fixture) awaitSubscriber(servers ...*redistest.Server) {
	f.Helper()
	f.eventually("a subscription to the wake channel", func() bool {
		for _, s := range servers {
			if len(s.Strings("PUBSUB", "CHANNELS", keys.WakePrefix(f.prefix)+"*")) > 0 {
				return true
			}
		}
		return false
	})
}

var offsetField = regexp.MustCompile(`master_repl_offset:(\d+)`)

// awaitReplication waits until the replica has all that the master has now.
func (f *fixture) awaitReplication(master, replica *redistest.Server) {
	f.Helper()
	offset := func(s *redistest.Server) int {
		n, err := strconv.Atoi(offsetField.FindStringSubmatch(s.Text("INFO", "replication"))[1])
		f.ok(err)
		return n
	}
	target := offset(master)
	f.eventually("the replica to catch up", func() bool { return offset(replica) >= target })
}
