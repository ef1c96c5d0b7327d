package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

func (r *rig) report(out io.Writer, all results) {
	r.describe(out)
	fmt.Fprint(out, `
### Summary

leash is compared with the best Go peer, where a load has any. A ratio above 1 is in leash's favour, and its range is over the rounds.
The limit is a lock in memory or, where nobody waits, a bare SET NX and DEL. A sale is a GET and a SET inside the lock.

`)
	all.summarize(out)
	for _, res := range all {
		fmt.Fprintf(out, "\n### %s (`%s`)\n\n", res.title, res.id)
		res.table(out)
	}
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
