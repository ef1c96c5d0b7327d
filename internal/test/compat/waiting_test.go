package compat

import (
	"slices"
	"testing"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/compat/testdata/peer"
	"github.com/leash/leash/internal/test/redistest"
)

const (
	recheck = time.Second
	// settle lets a waiter that has just subscribed ask once more and fall asleep.
	// If that takes longer, the round proves less, but does not fail.
	settle = 200 * time.Millisecond
)

// pairing is a holder, and a waiter whom it keeps out.
type pairing struct{ holder, waiter peer.Lock }

var pairings = map[string]pairing{
	"lock":               {plain, plain},
	"Fair":               {with(plain, "Fair"), with(plain, "Fair")},
	"Fenced":             {with(plain, "Fenced"), with(plain, "Fenced")},
	"mutex":              {mutex, mutex},
	"reader then writer": {reader, writer},
	"writer then reader": {writer, reader},
	"writer then writer": {writer, writer},
	"semaphore":          {onePermit, onePermit},
	"multi then lock":    {multi("b", "a"), plain},
	"lock then multi":    {plain, multi("a", "b")},
}

func (s *scene) eachPairing(t *testing.T, play func(t *testing.T, first, second *side, p pairing)) {
	together(t, pairings, func(t *testing.T, p pairing) {
		s.bothWays(t, func(t *testing.T, first, second *side) {
			play(t, first, second, pairing{named(t, p.holder), named(t, p.waiter)})
		})
	})
}

// wantMessages needs rounds in which a wait, from its call to its return, ends before its first recheck.
// That takes a message. A busy machine can only spoil a round, so spoilt ones are played again.
func wantMessages(t *testing.T, round func() time.Duration) {
	t.Helper()
	var late []time.Duration
	for early := 0; early < 3; {
		if wait := round(); wait < recheck*7/10 {
			early++
		} else if late = append(late, wait); len(late) == 10 {
			t.Fatalf("the waiter seems to wake only at its recheck: it waited %v", late)
		}
	}
}

func waking(t *testing.T, s *scene) {
	s.eachPairing(t, func(t *testing.T, first, second *side, p pairing) {
		wantMessages(t, func() time.Duration {
			hold, called := first.lock(t, p.holder), time.Now()
			waiter := s.queue(t, second, p.waiter)
			time.Sleep(settle)
			waiter.wantWaiting()
			hold.then("unlock")
			waiter.wait()
			defer waiter.then("unlock")
			return time.Since(called)
		})
	})
}

// cancelledWaiter leaves a queue that the other release then serves. A lock kept for it would outlast the test.
func cancelledWaiter(t *testing.T, s *scene) {
	s.eachPairing(t, func(t *testing.T, first, second *side, p pairing) {
		hold := first.lock(t, p.holder)
		waiter := s.queue(t, second, p.waiter)
		waiter.then("cancel")
		if waiter.outcome().Err == "" {
			t.Fatal("a cancelled waiter got a held lock")
		}
		hold.then("unlock")
		first.lock(t, p.holder).then("unlock")
	})
}

func fairOrder(t *testing.T, s *scene) {
	s.bothWays(t, func(t *testing.T, first, second *side) {
		l := named(t, with(plain, "Fair"))
		line := []call{first.lock(t, l)}
		for _, who := range []*side{second, first, second, second, first, first, second} {
			line = append(line, s.queue(t, who, l))
		}
		serveInOrder(t, line)
	})
}

// serveInOrder unlocks each call as it gets the lock, which none may do before its turn.
func serveInOrder(t *testing.T, line []call) {
	for i, next := range line {
		redistest.Eventually(t, "the next holder", func() bool { return slices.ContainsFunc(line[i:], call.finished) })
		for _, later := range line[i+1:] {
			later.wantWaiting()
		}
		next.wait()
		next.then("unlock")
	}
}

// renewal keeps a hold past its first lease, while the other release waits and prunes what it takes for expired.
func renewal(t *testing.T, s *scene) {
	const lease = 3 * time.Second
	s = s.withLease(t, lease)
	s.eachPairing(t, func(t *testing.T, first, second *side, p pairing) {
		hold := first.lock(t, p.holder)
		waiter := s.queue(t, second, p.waiter)
		time.Sleep(lease + recheck/2)
		waiter.wantWaiting()
		hold.then("unlock")
		waiter.wait()
		waiter.then("unlock")
	})
}

func latch(t *testing.T, s *scene) {
	s.bothWays(t, func(t *testing.T, opener, other *side) {
		name := t.Name()
		countDown := func(who *side, want int64) {
			if left := who.do(t, peer.Request{Op: "count down", Name: name}).Number; left != want {
				t.Fatalf("the %s side counted down to %d, want %d", who.label, left, want)
			}
		}
		wantMessages(t, func() time.Duration {
			opener.do(t, peer.Request{Op: "set latch", Name: name, Count: 2})
			called := time.Now()
			waiter := other.start(t, peer.Request{Op: "wait", Name: name})
			redistest.Eventually(t, "the waiter to subscribe", func() bool { return waiter.finished() || s.listened(name) })
			countDown(other, 1)
			time.Sleep(settle)
			waiter.wantWaiting()
			countDown(opener, 0)
			waiter.wait()
			return time.Since(called)
		})
	})
}

func (s *scene) listened(latch string) bool {
	return slices.ContainsFunc(s.masters, func(master *redistest.Server) bool {
		return slices.Contains(master.Strings("PUBSUB", "CHANNELS"), keys.OwnLatchChannel(latch))
	})
}
