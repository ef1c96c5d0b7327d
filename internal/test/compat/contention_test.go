package compat

import (
	"fmt"
	"slices"
	"testing"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
	"github.com/leash/leash/internal/test/redistest"
)

// leastTurns is how often each side must take over from the other, with each kind, while the other keeps asking.
const leastTurns = 10

// crowds has the callers of each side.
var crowds = map[string][]peer.Lock{
	"lone callers":   {plain},
	"lock":           {plain, plain, plain},
	"Fair":           {with(plain, "Fair"), with(plain, "Fair"), with(plain, "Fair")},
	"Fenced":         {with(plain, "Fenced"), with(plain, "Fenced"), with(plain, "Fenced", "Fair")},
	"RedissonTokens": {with(plain, "RedissonTokens"), with(plain, "RedissonTokens")},
	"mutex":          {mutex, mutex, mutex},
	"Fenced mutex":   {with(mutex, "Fenced"), with(mutex, "Fenced")},
	"read-write":     {reader, reader, writer, writer},
	"one permit":     {onePermit, onePermit},
	"three permits":  {semaphore(3), semaphore(3), semaphore(3), semaphore(3)},
	"multi-locks":    {multi("a", "b"), multi("c", "b"), multi("c", "a"), multi("d", "c", "b", "a"), plain},
	"Fenced multi":   {with(multi("a", "b"), "Fenced"), with(multi("c", "b", "a"), "Fenced"), with(plain, "Fenced")},
	"odd names":      {multi("a", "}b{", "订单 c"), multi("订单 c", "}b{")},
}

func contention(t *testing.T, s *scene) {
	together(t, crowds, func(t *testing.T, crowd []peer.Lock) {
		var requests []peer.Request
		for _, l := range crowd {
			requests = append(requests, peer.Request{Op: "contend", Lock: named(t, l)})
		}
		s.contend(t, requests...)
	})
}

// contend runs the requests on both sides until all have had their turns, and then checks the ledger.
func (s *scene) contend(t *testing.T, requests ...peer.Request) {
	s.contendUntil(t, func() bool { return true }, nil, requests...)
}

// contendUntil also waits for enough, and also ends the callers that it is given.
func (s *scene) contendUntil(t *testing.T, enough func() bool, callers []call, requests ...peer.Request) {
	kinds := map[string]map[string]peer.Lock{} // by name and kind
	for _, request := range requests {
		callers = append(callers, s.old.start(t, request), s.today.start(t, request))
		for _, name := range request.Lock.Names {
			if kinds[name] == nil {
				kinds[name] = map[string]peer.Lock{}
			}
			kinds[name][request.Lock.Kind] = request.Lock
		}
	}
	for name := range kinds {
		for kind := range kinds[name] {
			for _, who := range []*side{s.old, s.today} {
				redistest.Eventually(t, fmt.Sprintf("the %s side's turns at the %s of %s", who.label, kind, name), func() bool {
					return slices.ContainsFunc(callers, call.finished) || takeovers(s.turns(t, name), who, kind) >= leastTurns
				})
			}
		}
	}
	redistest.Eventually(t, "enough contention", func() bool { return slices.ContainsFunc(callers, call.finished) || enough() })
	for _, c := range callers {
		c.wantWaiting()
		c.then("cancel")
	}
	for _, c := range callers {
		c.wait()
	}
	for name := range kinds {
		s.checkLedger(t, name, kinds[name])
	}
}

func (s *scene) checkLedger(t *testing.T, name string, kinds map[string]peer.Lock) {
	var sales int64
	var last turn
	for _, turn := range s.turns(t, name) {
		l := kinds[turn.kind]
		if l.Exclusive() {
			sales++
		}
		fenced := slices.Contains(l.Options, "Fenced") || slices.Contains(l.Options, "RedissonTokens")
		if fenced && turn.token <= last.token {
			t.Fatalf("the tokens of %s do not rise: %+v follows %+v", name, turn, last)
		}
		last = turn
	}
	if sold := s.ledger.Int("INCRBY", peer.Sold+name, "0"); sold != sales {
		t.Errorf("%d exclusive turns at %s counted to %d", sales, name, sold)
	}
}

type turn struct {
	label, kind string
	token       int64
}

func (s *scene) turns(t *testing.T, name string) []turn {
	lines := s.ledger.Strings("LRANGE", peer.Turns+name, "0", "-1")
	turns := make([]turn, len(lines))
	for i, line := range lines {
		_, err := fmt.Sscan(line, &turns[i].label, &turns[i].kind, &turns[i].token)
		check(t, err)
	}
	return turns
}

// takeovers counts who's turns of that kind that the other side has had a turn before, since the last one counted.
func takeovers(turns []turn, who *side, kind string) (count int) {
	otherHadOne := false
	for _, turn := range turns {
		if turn.label != who.label {
			otherHadOne = true
		} else if otherHadOne && turn.kind == kind {
			count, otherHadOne = count+1, false
		}
	}
	return count
}

// sharing shows what contention cannot: that those who may hold together do.
func sharing(t *testing.T, s *scene) {
	type sharers struct{ sharer, outsider peer.Lock }
	cases := map[string]sharers{"readers": {reader, writer}, "permits": {semaphore(2), semaphore(2)}}
	together(t, cases, func(t *testing.T, c sharers) {
		s.bothWays(t, func(t *testing.T, first, second *side) {
			sharer, outsider := named(t, c.sharer), named(t, c.outsider)
			holds := []call{first.lock(t, sharer), second.lock(t, with(sharer, "MaxWait(0)"))}
			first.wantRefused(t, outsider)
			second.wantRefused(t, outsider)
			for _, hold := range holds {
				hold.then("unlock")
			}
			first.lock(t, with(outsider, "MaxWait(0)")).then("unlock")
		})
	})
}

func export(t *testing.T, s *scene) {
	s.bothWays(t, func(t *testing.T, exporter, importer *side) {
		l := named(t, with(plain, "Fenced"))
		outer := exporter.lock(t, l)
		exported := outer.then("export").Text
		importer.wantRefused(t, l)

		// Importers of both releases take turns. They share the exporter's token, so these ask for none.
		importing := peer.Request{Op: "contend", Lock: named(t, plain), Import: exported}
		s.contend(t, importing, importing)

		joined := importer.start(t, peer.Request{Op: "lock", Lock: l, Import: exported})
		if got, want := joined.wait().Number, outer.wait().Number; got != want || got == 0 {
			t.Errorf("the importer has token %d, and the exporter %d", got, want)
		}
		back := exporter.start(t, peer.Request{Op: "lock", Lock: l, Import: joined.then("export").Text})
		back.wait()
		back.then("unlock")

		outer.then("unlock")
		exporter.wantRefused(t, l)
		joined.then("unlock")
		exporter.lock(t, with(l, "MaxWait(0)")).then("unlock")
		if late := importer.start(t, peer.Request{Op: "lock", Lock: l, Import: exported}).outcome(); late.Err == "" {
			t.Error("an export let its importer in after the hold had ended")
		}
	})
}
