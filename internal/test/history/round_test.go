package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

const (
	processCount         = 3
	serverFaultsPerRound = 4
	shortestRound        = 3 * time.Second
)

// run is one topology and its clients, which last from round to round.
type run struct {
	t            *testing.T
	topology     *topology
	seed         uint64
	totals       *totals
	jobs         []func(*worker, context.Context) // of each of the processes
	processes    []*process
	fast         []*process
	shops        []*process // the clients of a rush
	sleeper      *sleeper
	serverFaults deck[serverFault]
	played       int
	lastTokens   map[string]draw
}

func newRun(t *testing.T, b *topology, seed uint64, all *totals) *run {
	r := &run{t: t, topology: b, seed: seed, totals: all, jobs: slices.Concat(jobs, coordination), lastTokens: map[string]draw{}}
	r.serverFaults = deck[serverFault]{dice: newDice(seed, b.name), cards: b.faults}
	for i := range processCount {
		r.processes = append(r.processes, startProcess(t, b, fmt.Sprint("client ", i), false))
	}
	return r
}

// round is a few seconds of work with a record of its own, which keeps memory and checking time bounded.
type round struct {
	*run
	number   int
	record   *record
	families atomic.Int64
}

func (r *run) nextRound() *round {
	r.played++
	return &round{run: r, number: r.played, record: &record{start: time.Now()}}
}

func (r *round) dice(role ...any) dice { return newDice(r.seed, r.topology.name, r.number, role) }

// play keeps the workers busy while nemesis runs.
func (r *round) play(nemesis func()) {
	ctx, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for _, p := range slices.Concat(r.processes, r.fast) {
		work := r.jobs
		if p.fast {
			work = fastJobs
		}
		for i, job := range work {
			w := &worker{round: r, process: p, dice: r.dice(p.name, i)}
			workers.Go(func() {
				for pause(ctx, w.dice.between(0, 2*pace)) {
					job(w, ctx)
				}
			})
		}
	}
	workers.Go(func() { r.runLatches(ctx) })
	if r.sleeper != nil {
		workers.Go(func() { r.pauseHolds(ctx) })
	}
	nemesis()
}

// injectFaults troubles the servers and the clients at the same time.
func (r *round) injectFaults() {
	ctx, stop := context.WithCancel(context.Background())
	var nemeses sync.WaitGroup
	defer nemeses.Wait()
	defer stop()
	for _, p := range slices.Concat(r.processes, r.fast) {
		nemeses.Go(func() { r.troubleClient(ctx, p) })
	}
	if r.number%2 == 1 {
		r.stallExtension(&nemeses)
	}

	// On the test's goroutine, because the servers' helpers may call Fatal.
	for i := range min(serverFaultsPerRound, len(r.topology.faults)/2) {
		d, fault := r.dice("server", i), r.serverFaults.deal()
		time.Sleep(d.between(lease/2, 5*lease/2))
		began := r.record.now()
		fault.inject(d)
		r.noteFault(fault.name, "the server", fault.harm, began)
	}
	time.Sleep(max(shortestRound-r.record.now(), lease))
}

func (r *round) noteFault(name, victim string, h harm, began time.Duration) {
	r.totals.add(faults, name, 1)
	add(r.record, &r.record.incidents, incident{name + " on " + victim, h, r.record.since(began)})
}

var expectedErrors = []error{
	leash.ErrUnknownOutcome, leash.ErrNotAcquired, leash.ErrLost, leash.ErrNotReplicated, leash.ErrClosed,
	leash.ErrUnavailable, idgen.ErrRewound, idgen.ErrConflict, context.Canceled, context.DeadlineExceeded,
}

// expected returns the one of expectedErrors that err matches, or nil.
func expected(err error) error {
	for _, known := range expectedErrors {
		if errors.Is(err, known) {
			return known
		}
	}
	return nil
}

// needsAdvance reports whether a sequence refuses to go on until AdvanceTo, as it may once Redis has lost keys.
func needsAdvance(err error) bool {
	return errors.Is(err, idgen.ErrRewound) || errors.Is(err, idgen.ErrConflict)
}

// succeeded counts a call, and complains of an error that no fault can explain.
func (r *round) succeeded(what string, err error) bool {
	r.totals.add(operations, what, 1)
	if err == nil {
		return true
	}
	known := expected(err)
	if known == nil {
		r.record.complain(outcomes, "%s: %v", what, err)
		return false
	}
	if needsAdvance(err) {
		r.record.suspect("%s: %v", what, err)
	}
	r.totals.add(failures, known.Error(), 1)
	return false
}

// check also ties this round's tokens to those of the earlier ones.
func (r *round) check() []violation {
	for _, d := range r.lastTokens {
		r.record.draws = append(r.record.draws, d)
	}
	for _, d := range r.record.draws {
		if d.rises && d.clocked && d.value > r.lastTokens[d.source].value {
			d.who, d.call = fmt.Sprint(d.who, " in round ", r.number), span{-1, -1}
			r.lastTokens[d.source] = d
		}
	}
	return r.record.check(r.t)
}
