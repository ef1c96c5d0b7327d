package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

func (r *rig) report(out io.Writer, all results) {
	r.describe(out)
	fmt.Fprint(out, "\n### Summary\n\nA ratio above 1 is in leash's favour. Its range is that of the ratios within each round.\n\n")
	header(out, "Load", "Figure", "leash", "Compared with", "Ratio", "Target", "Met")
	for _, res := range all {
		title := res.title
		for _, s := range res.series {
			if s.failed { // or its absence would pass unnoticed, and could flatter a ratio
				row(out, title, "a run of "+s.name+" failed", "", "", "", "", verdict(false))
				title = ""
			}
		}
		for _, g := range res.goals {
			if cells, ok := all.judge(res, g); ok {
				row(out, append([]string{title}, cells...)...)
				title = ""
			}
		}
	}
	for _, res := range all {
		fmt.Fprintf(out, "\n### %s (`%s`)\n\n", res.title, res.id)
		res.table(out)
	}
}

// judge returns a goal's cells in the summary, unless the contenders that it needs did not run.
func (all results) judge(res result, g goal) (cells []string, ok bool) {
	m, column := g.metric, columns[g.metric]
	ours, ok := res.best(subject, m)
	if !ok {
		return nil, false
	}
	cells = []string{column.title, ours.cell(m)}
	if g.against == 0 && g.thanLoad == "" {
		bound, met := "≤ ", ours.median(m) <= g.target
		if column.moreIsBetter {
			bound, met = "≥ ", ours.median(m) >= g.target
		}
		return append(cells, "", "", bound+column.format(g.target), verdict(met)), true
	}

	theirs, ok := res.best(g.against, m)
	if g.thanLoad != "" {
		other := all.find(g.thanLoad)
		theirs, ok = other.best(subject, m)
		theirs.name = other.title
	}
	if !ok {
		return nil, false
	}
	ratio := m.advantage(ours.median(m), theirs.median(m))
	cells = append(cells, theirs.name+": "+theirs.cell(m), figure(ratio)+"×"+ratioRange(m, ours, theirs))
	if g.untested {
		return append(cells, "", ""), true
	}
	return append(cells, figure(g.target)+"×", verdict(ratio >= g.target)), true
}

func ratioRange(m metric, ours, theirs series) string {
	ratios := ours.values(m)
	if len(ratios) < 2 {
		return ""
	}
	for round, v := range theirs.values(m) {
		ratios[round] = m.advantage(ratios[round], v)
	}
	return fmt.Sprintf(" (%s–%s)", figure(slices.Min(ratios)), figure(slices.Max(ratios)))
}

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

// table gives every figure of every contender.
func (r result) table(out io.Writer) {
	var shown []metric
	titles := []string{"Contender"}
	for m := range metricCount {
		if slices.ContainsFunc(r.series, func(s series) bool { return s.has(m) }) {
			shown, titles = append(shown, m), append(titles, columns[m].title)
		}
	}
	header(out, titles...)
	for _, s := range r.series {
		cells := []string{s.name}
		for _, m := range shown {
			cells = append(cells, s.cell(m))
		}
		row(out, cells...)
	}
}

func header(out io.Writer, titles ...string) {
	row(out, titles...)
	fmt.Fprintln(out, "|"+strings.Repeat("---|", len(titles)))
}

func row(out io.Writer, cells ...string) {
	fmt.Fprintln(out, "| "+strings.Join(cells, " | ")+" |")
}
