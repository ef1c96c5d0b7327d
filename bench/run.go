package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
)

// rig is what the runs share.
type rig struct {
	config
	tb    testing.TB
	sites map[network]*site
	jvm   *jvm // nil unless Redisson takes part
	keys  int
}

func newRig(tb testing.TB, cfg config) *rig {
	return &rig{config: cfg, tb: tb, sites: map[network]*site{}}
}

// freshKey keeps a run clear of whatever an earlier one left in Redis.
func (r *rig) freshKey() string {
	r.keys++
	return fmt.Sprintf("run%d:", r.keys)
}

// run measures what cfg selects. A failed run does not stop the others: it is returned at the end.
func run(tb testing.TB, cfg config, out, progress io.Writer) error {
	loads := selectLoads(cfg)
	if len(loads) == 0 {
		return errors.New("no load and contender match; see -list")
	}
	if cfg.list {
		list(out, loads)
		return nil
	}
	r := newRig(tb, cfg)
	r.site(loopback) // without a server, fail before the long work
	if slices.ContainsFunc(loads, load.hasJava) {
		fmt.Fprintln(progress, "building and warming up Redisson")
		if err := r.startJava(); err != nil {
			return err
		}
	}
	stopProfiles, err := startProfiles(cfg)
	if err != nil {
		return err
	}
	var all results
	var failures []error
	for _, l := range loads {
		start := time.Now()
		res, err := r.measure(l)
		all, failures = append(all, res), append(failures, err)
		fmt.Fprintf(progress, "%s: %.1fs\n", l.id, time.Since(start).Seconds())
	}
	failures = append(failures, stopProfiles())
	r.report(out, all)
	if cfg.chart != "" {
		failures = append(failures, writeChart(cfg.chart, all))
	}
	return errors.Join(failures...)
}

func (r *rig) measure(l load) (result, error) {
	res := result{load: l, series: make([]series, len(l.entrants))}
	var failures []error
	try := func(i int, length time.Duration) sample {
		e := l.entrants[i]
		s, err := e.run(r, length)
		if err != nil {
			res.series[i].failed = true
			failures = append(failures, fmt.Errorf("%s, %s: %w", l.id, e.name, err))
		}
		return s
	}
	for i, e := range l.entrants {
		res.series[i].entrant = e
		if e.role == javaPeer { // a new load takes paths that the JVM has not compiled yet
			try(i, r.javaWarmUp/16)
		}
	}
	rounds := r.rounds
	if l.once {
		rounds = 1
	}
	for round := range rounds {
		for turn := range l.entrants {
			i := (round + turn) % len(l.entrants) // nobody is always first
			if s := &res.series[i]; !s.failed {
				s.samples = append(s.samples, try(i, r.length))
			}
		}
	}
	return res, errors.Join(failures...)
}

func selectLoads(cfg config) []load {
	var chosen []load
	for _, l := range allLoads() {
		l.entrants = slices.DeleteFunc(l.entrants, func(e entrant) bool {
			return !cfg.contenders.MatchString(e.name) || e.role == javaPeer && !cfg.java
		})
		if cfg.loads.MatchString(l.id) && len(l.entrants) > 0 {
			chosen = append(chosen, l)
		}
	}
	return chosen
}

func list(out io.Writer, loads []load) {
	for _, l := range loads {
		var names []string
		for _, e := range l.entrants {
			names = append(names, e.name)
		}
		fmt.Fprintf(out, "%-15s %s: %s\n", l.id, l.title, strings.Join(names, ", "))
	}
}
