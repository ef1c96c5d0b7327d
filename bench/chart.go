package main

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
)

// The chart's layout, in pixels.
const (
	chartWidth = 760
	margin     = 20
	barLeft    = 160
	barWidth   = 510
	rowHeight  = 20
)

var colours = map[role]string{subject: "#1f6feb", goPeer: "#9aa4af", javaPeer: "#e0a458", baseline: "#dde2e7", limit: "#b7dfc0"}

// writeChart draws a panel of bars for each of the main lock loads.
func writeChart(path string, all results) error {
	var panels bytes.Buffer
	y := 56
	for _, res := range all {
		if res.charted {
			y = drawPanel(&panels, res, y)
		}
	}
	if panels.Len() == 0 {
		return errors.New("no chart: it shows the main lock loads, and none of them ran")
	}
	// An opaque background keeps the text readable on a dark page.
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>Lock acquisitions per second</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%[3]d" y="28" font-size="16" font-weight="bold">Lock acquisitions per second</text>
<text x="%[3]d" y="46" fill="#59636e">Bars are medians, and lines span the rounds. Each load has its own scale, from zero.</text>
%[4]s</svg>
`, chartWidth, y+margin/2, margin, &panels)
	return os.WriteFile(path, []byte(svg), 0o644)
}

// drawPanel draws from y down, and returns where it ended.
func drawPanel(out *bytes.Buffer, res result, y int) int {
	shown := slices.DeleteFunc(slices.Clone(res.series), func(s series) bool { return !s.has(rate) })
	if len(shown) == 0 {
		return y
	}
	top := 1.0
	for _, s := range shown {
		top = max(top, slices.Max(s.values(rate)))
	}
	x := func(v float64) float64 { return barLeft + v/top*barWidth }

	fmt.Fprintf(out, `<text x="%d" y="%d" font-size="13" font-weight="bold">%s</text>`+"\n", margin, y+20, html.EscapeString(res.title))
	y += 28
	for _, s := range shown {
		median, least, most := s.median(rate), slices.Min(s.values(rate)), slices.Max(s.values(rate))
		fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-8, y+12, html.EscapeString(s.name))
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barLeft, y, max(x(median)-barLeft, 1), colours[s.role])
		fmt.Fprintf(out, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, x(least), y+8, x(most))
		fmt.Fprintf(out, `<text x="%.1f" y="%d">%s</text>`+"\n", x(most)+6, y+12, figure(median))
		y += rowHeight
	}
	return y
}
