package main

import (
	"fmt"
	"math"
	"strconv"
)

// metric is something measured. Times are in seconds, and costs are for one acquisition or ID.
type metric int

const (
	rate metric = iota
	lastRate
	arrivals
	timeEach
	worstWait
	share // the worst-served client's part of an even share
	stalled
	sent
	scripted
	redisCPU
	busMessages
	allocs
	gap
	gapP90
	lost
	heapEach
	takeEach
	renewEach
	metricCount
)

// sample is the figures of one run.
type sample map[metric]float64

var columns = [metricCount]struct {
	title        string
	unit         string // follows the figure in the summary
	format       func(float64) string
	moreIsBetter bool
	spread       bool // show the range of the rounds beside the median
}{
	rate:        {title: "per second", unit: "/s", format: figure, moreIsBetter: true, spread: true},
	lastRate:    {title: "in the last second", unit: "/s in the last second", format: figure, moreIsBetter: true},
	arrivals:    {title: "buyers per second", format: figure},
	timeEach:    {title: "time each", format: duration},
	worstWait:   {title: "worst wait", format: duration, spread: true},
	share:       {title: "share", format: fraction, moreIsBetter: true, spread: true},
	stalled:     {title: "callers stuck", format: figure, spread: true},
	sent:        {title: "commands sent", format: figure},
	scripted:    {title: "calls in scripts", format: figure},
	redisCPU:    {title: "Redis CPU", unit: " of Redis CPU", format: duration},
	busMessages: {title: "bus messages", unit: " bus messages", format: figure},
	allocs:      {title: "allocations", format: figure},
	gap:         {title: "median gap", format: duration, spread: true},
	gapP90:      {title: "90th percentile", format: duration, spread: true},
	lost:        {title: "locks lost", unit: " lost", format: figure},
	heapEach:    {title: "heap bytes each", unit: " bytes each", format: figure},
	takeEach:    {title: "time to take each", format: duration},
	renewEach:   {title: "Go and Redis CPU to renew each", format: duration},
}

// advantage returns how many times better ours is than theirs.
func (m metric) advantage(ours, theirs float64) float64 {
	if columns[m].moreIsBetter {
		return ours / theirs
	}
	return theirs / ours
}

// figure keeps three significant digits, and no more than four decimals.
func figure(v float64) string {
	v, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64)
	switch {
	case math.IsInf(v, 1): // a ratio to a peer that got nothing done
		return "∞"
	case v >= 1e6:
		return figure(v/1e6) + " M"
	case v >= 1e3:
		return fmt.Sprintf("%d,%03d", int(v)/1000, int(v)%1000)
	default:
		return strconv.FormatFloat(math.Round(v*1e4)/1e4, 'f', -1, 64)
	}
}

func fraction(v float64) string { return fmt.Sprintf("%.2f", v) }

func duration(seconds float64) string {
	switch {
	case seconds == 0:
		return "0"
	case seconds < 1e-6:
		return figure(seconds*1e9) + " ns"
	case seconds < 1e-3:
		return figure(seconds*1e6) + " µs"
	default:
		return figure(seconds*1e3) + " ms"
	}
}
