package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// summarize prints a table with one row for each load.
func (all results) summarize(out io.Writer) {
	titles := []string{"Load", "leash", "Compared with", "Ratio", "Part of the limit", "Share", "Ratio to Redisson"}
	if !slices.ContainsFunc(all, result.hasJava) {
		titles = titles[:len(titles)-1]
	}
	header(out, titles...)
	for _, res := range all {
		row(out, res.summary()[:len(titles)]...)
	}
}

// summary leaves a cell empty if the contender that it needs did not run.
func (r result) summary() []string {
	title := r.title
	for _, s := range r.series {
		if s.failed { // or its absence would pass unnoticed, and could flatter a ratio
			title += " (**a run of " + s.name + " failed**)"
		}
	}
	m := r.headline[0]
	ours, _ := r.best(subject, m)
	theirs, found := r.best(goPeer, m)
	if !slices.ContainsFunc(r.series, func(s series) bool { return s.role == goPeer }) {
		theirs, found = r.best(baseline, m)
	}
	var compared, fairness string
	if found {
		compared = theirs.name + ": " + theirs.phrase(r.headline)
	}
	if ours.has(share) {
		fairness = fraction(ours.median(share))
	}
	java, _ := r.best(javaPeer, m)
	return []string{title, ours.phrase(r.headline), compared, ratio(m, ours, theirs), r.partOfLimit(ours), fairness, ratio(m, ours, java)}
}

// phrase gives the medians with their units.
func (s series) phrase(metrics []metric) string {
	var parts []string
	for _, m := range metrics {
		if s.has(m) {
			parts = append(parts, columns[m].format(s.median(m))+columns[m].unit)
		}
	}
	return strings.Join(parts, ", ")
}

func (r result) partOfLimit(ours series) string {
	most, _ := r.best(limit, r.headline[0])
	var parts []string
	for _, m := range r.headline {
		if ours.has(m) && most.has(m) {
			parts = append(parts, fmt.Sprintf("%.0f%%", 100*m.advantage(ours.median(m), most.median(m))))
		}
	}
	return strings.Join(parts, ", ")
}

// ratio is that of the medians, with the range of the ratios within each round.
func ratio(m metric, ours, theirs series) string {
	if !ours.has(m) || !theirs.has(m) {
		return ""
	}
	text, ratios := figure(m.advantage(ours.median(m), theirs.median(m)))+"×", ours.values(m)
	if len(ratios) < 2 {
		return text
	}
	for round, v := range theirs.values(m) {
		ratios[round] = m.advantage(ratios[round], v)
	}
	return fmt.Sprintf("%s (%s–%s)", text, figure(slices.Min(ratios)), figure(slices.Max(ratios)))
}
