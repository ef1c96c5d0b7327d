package compat

import (
	"slices"
	"testing"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
)

// ordered has the sequences that rise across clients.
var ordered = []string{"atomic long", "order numbers", "Block(1)"}

func sequences(t *testing.T, s *scene) {
	names := map[string]string{}
	for name := range peer.Sequences {
		names[name] = name
	}
	together(t, names, func(t *testing.T, name string) {
		const count = 100
		request := peer.Request{Op: "draw", Name: name, Count: count}
		var values []string
		for _, who := range []*side{s.old, s.today, s.old, s.today} {
			values = append(values, who.do(t, request).Values...)
		}
		if slices.Contains(ordered, name) && !slices.IsSorted(values) {
			t.Errorf("values drawn in turn do not rise: %v", values)
		}

		var callers []call
		for range 4 {
			callers = append(callers, s.old.start(t, request), s.today.start(t, request))
		}
		for _, c := range callers {
			values = append(values, c.wait().Values...)
		}
		slices.Sort(values)
		if got, want := len(slices.Compact(values)), (4+len(callers))*count; got != want {
			t.Errorf("%d draws gave %d different values", want, got)
		}
	})
}
