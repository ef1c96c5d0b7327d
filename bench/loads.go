package main

import (
	"slices"
	"time"
)

// load is one row of the comparison.
type load struct {
	id, title string
	entrants  []entrant
	goals     []goal
	once      bool // too slow for rounds
	charted   bool
}

func (l load) hasJava() bool {
	return slices.ContainsFunc(l.entrants, func(e entrant) bool { return e.role == javaPeer })
}

// entrant is a contender in one load.
type entrant struct {
	name string
	role role
	run  func(r *rig, length time.Duration) (sample, error)
}

type role int

const (
	subject  role = iota + 1 // leash
	goPeer                   // the best of these sets the bar
	javaPeer                 // Redisson
	baseline                 // the bare operation, or a row that sets no bar
)

// goal is a line of the summary: one of leash's figures, alone or against another.
type goal struct {
	metric   metric
	against  role    // compare with the best contender of this role
	thanLoad string  // or with leash in this other load
	target   float64 // the least ratio; with nothing to compare, a bound on the figure
	untested bool    // reported without a target
}

func allLoads() []load {
	versus := func(m metric, ratio float64) goal { return goal{metric: m, against: goPeer, target: ratio} }
	fair := goal{metric: share, target: 0.8}

	local := []struct {
		id, title string
		shape     shape
		goals     []goal
	}{
		{"solo", "1 caller, lock and unlock", shape{clients: 1, callers: 1, names: 1},
			[]goal{versus(rate, 1)}},
		{"names", "64 callers, 64 names", shape{clients: 1, callers: 64, names: 64},
			[]goal{versus(rate, 1.5)}},
		{"hot", "4 clients × 16 callers, one name", shape{clients: 4, callers: 16, names: 1},
			[]goal{versus(rate, 50), fair}},
		{"sale", "4 clients × 16 callers, sale", shape{clients: 4, callers: 16, names: 1, sale: true},
			[]goal{versus(rate, 4), versus(worstWait, 10), fair}},
		{"crowd", "16 clients × 1 caller, sale", shape{clients: 16, callers: 1, names: 1, sale: true},
			[]goal{versus(rate, 1.1), fair}},
	}
	var loads []load
	for _, l := range local {
		goals := slices.Concat(l.goals, []goal{{metric: rate, against: javaPeer, target: 1}})
		loads = append(loads, load{id: l.id, title: l.title, entrants: racers(l.shape), goals: goals, charted: true})
	}
	for _, far := range []struct {
		network   network
		id, title string
	}{{delayed, "-1ms", ", 1 ms added"}, {cluster, "-cluster", ", Cluster"}} {
		for _, l := range local {
			if l.shape.network = far.network; l.shape.contended() {
				loads = append(loads, load{id: l.id + far.id, title: l.title + far.title, entrants: racers(l.shape), goals: []goal{
					{metric: rate, against: goPeer, untested: true},
					{metric: rate, against: javaPeer, untested: true},
				}})
			}
		}
	}

	held := []goal{{metric: lost}, {metric: heapEach, target: 1500}}
	// Linear growth keeps the cost of each lock level. The allowance is for noise and the CPU's caches.
	linear := []goal{
		{metric: takeEach, thanLoad: "held-10k", target: 0.7},
		{metric: renewEach, thanLoad: "held-10k", target: 0.7},
	}
	return append(loads,
		load{id: "nested", title: "nested lock and unlock",
			entrants: racers(shape{clients: 1, callers: 1, names: 1, nested: true}),
			goals:    []goal{{metric: timeEach, against: javaPeer, untested: true}}},
		load{id: "handoff", title: "Unlock to another client's entry", entrants: handoffs(),
			goals: []goal{{metric: gap, against: goPeer, untested: true}, {metric: gap, against: javaPeer, untested: true}}},
		load{id: "next", title: "cached `Next`",
			entrants: []entrant{{"leash", subject, cachedNext}, {"atomic.Int64.Add", baseline, atomicAdd}},
			// A refill allocates, so the mean is never quite zero.
			goals: []goal{{metric: rate, against: baseline, target: 0.5}, {metric: allocs, target: 0.001}}},
		load{id: "block1", title: "`Block(1)`, 64 callers",
			entrants: []entrant{{"leash", subject, blockOfOne}, {"INCR", baseline, bareIncr}},
			goals:    []goal{{metric: rate, against: baseline, target: 2}}},
		load{id: "held-10k", title: "10,000 held locks", entrants: holder(10_000), goals: held, once: true},
		load{id: "held-100k", title: "100,000 held locks", entrants: holder(100_000), goals: slices.Concat(held, linear), once: true},
	)
}
