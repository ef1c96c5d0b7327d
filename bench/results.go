package main

import (
	"fmt"
	"slices"
)

// results holds the loads in the order in which they ran.
type results []result

type result struct {
	load
	series []series
}

// series is one contender's runs in one load, by round.
type series struct {
	entrant
	samples []sample
	failed  bool // then none of its figures count
}

// values is empty unless some round has m. A round without it counts as zero.
func (s series) values(m metric) []float64 {
	var values []float64
	found := false
	for _, sample := range s.samples {
		v, ok := sample[m]
		values, found = append(values, v), found || ok
	}
	if s.failed || !found {
		return nil
	}
	return values
}

func (s series) has(m metric) bool       { return len(s.values(m)) > 0 }
func (s series) median(m metric) float64 { return quantile(s.values(m), 0.5) }

// cell gives the median, and the range where that matters.
func (s series) cell(m metric) string {
	values, format := s.values(m), columns[m].format
	switch {
	case s.failed:
		return "failed"
	case len(values) == 0:
		return ""
	case len(values) == 1 || !columns[m].spread:
		return format(s.median(m))
	default:
		return fmt.Sprintf("%s (%s–%s)", format(s.median(m)), format(slices.Min(values)), format(slices.Max(values)))
	}
}

// best returns the contender of that role whose median of m is best.
func (r result) best(of role, m metric) (best series, found bool) {
	for _, s := range r.series {
		if s.role == of && s.has(m) && (!found || m.advantage(s.median(m), best.median(m)) > 1) {
			best, found = s, true
		}
	}
	return best, found
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	i := int(at)
	return sorted[i] + (sorted[min(i+1, len(sorted)-1)]-sorted[i])*(at-float64(i))
}
