package main

import (
	"errors"
	"fmt"
	"time"
)

// startJava starts the one JVM that serves all runs, and has it compile Redisson's hot paths.
func (r *rig) startJava() (err error) {
	r.jvm, err = startJVM(r.tb)
	if err != nil {
		return err
	}
	shapes := []shape{
		{clients: 1, callers: 64, names: 64},
		{clients: 4, callers: 16, names: 1, sale: true},
		{clients: 16, callers: 1, names: 1, sale: true},
		{clients: 1, callers: 1, names: 1}, // last, as it leaves the compiler a core
	}
	for _, s := range shapes {
		// A run takes a fifth more than its length.
		if _, err := javaRacer(s).run(r, r.javaWarmUp/time.Duration(len(shapes))*5/6); err != nil {
			return fmt.Errorf("warming up Redisson: %w", err)
		}
	}
	return nil
}

// withClients has the peer open the trial's clients for as long as use runs.
func (j *jvm) withClients(t trial, use func() (sample, error)) (sample, error) {
	_, store := t.site.home(t.name + "sold")
	_, err := j.ask(0, "open addr=%s cluster=%t clients=%d callers=%d store=%s",
		t.site.addr, t.site.cluster != nil, t.clients, t.callers, store)
	if err != nil {
		return nil, err
	}
	s, err := use()
	_, closeErr := j.ask(0, "close")
	return s, errors.Join(err, closeErr)
}

func javaRacer(s shape) entrant {
	return entrant{"Redisson", javaPeer, func(r *rig, length time.Duration) (sample, error) {
		t := r.newTrial(s)
		race := func(length time.Duration, linger bool) (tally, error) {
			reply, err := r.jvm.ask(length, "race name=%s sold=%s callers=%d names=%d nested=%t linger=%t nanos=%d",
				t.name, t.soldKey, t.callers, t.names, t.nested, linger, length)
			score := tally{total: int64(number(reply.Get("total"))), worstWait: time.Duration(number(reply.Get("worst")))}
			for _, n := range reply["served"] {
				score.served = append(score.served, int64(number(n)))
			}
			return score, err
		}
		result, err := r.jvm.withClients(t, func() (sample, error) { return t.measure(race, nil, length) })
		delete(result, allocs) // they are this process's
		return result, err
	}}
}

func javaHandoff(r *rig, length time.Duration) (sample, error) {
	t := r.newTrial(shape{clients: 2, callers: 1})
	return r.jvm.withClients(t, func() (sample, error) {
		reply, err := r.jvm.ask(length, "handoff name=%s nanos=%d", t.name, length)
		if err != nil {
			return nil, err
		}
		var gaps []float64
		for _, nanos := range reply["gap"] {
			gaps = append(gaps, number(nanos)/1e9)
		}
		return gapSample(gaps)
	})
}
