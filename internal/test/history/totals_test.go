package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// The headings of the final report.
const (
	rounds     = "rounds"
	operations = "operations"
	fastPath   = "fast path"
	failures   = "failed calls"
	faults     = "faults"
	violations = "violations"
)

// totals counts by heading and type. It is safe for concurrent use.
type totals struct {
	mu     sync.Mutex
	counts map[string]map[string]int
}

func newTotals() *totals { return &totals{counts: map[string]map[string]int{}} }

func (t *totals) add(heading, what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[heading] == nil {
		t.counts[heading] = map[string]int{}
	}
	t.counts[heading][what] += n
}

func (t *totals) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var report strings.Builder
	for _, heading := range []string{rounds, operations, fastPath, failures, faults, violations} {
		counts, sum, lines := t.counts[heading], 0, ""
		for _, what := range slices.Sorted(maps.Keys(counts)) {
			sum += counts[what]
			lines += fmt.Sprintf("%10d  %s\n", counts[what], what)
		}
		fmt.Fprintf(&report, "%s: %d\n%s", heading, sum, lines)
	}
	return report.String()
}
