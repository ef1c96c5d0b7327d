package compat

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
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

// expiringCounter uses a client directly, as newerHolds does.
func expiringCounter(t *testing.T, s *scene) {
	client, err := leash.Open(s.url, leash.WithLogger(nil))
	check(t, err)
	defer func() { check(t, client.Close()) }()
	ctx, long := t.Context(), client.GetAtomicLong("atomic long")
	increment := peer.Request{Op: "draw", Name: "atomic long", Count: 1}
	wantNext := func(who *side, want string) {
		t.Helper()
		if got := strings.TrimLeft(who.do(t, increment).Values[0], "0"); got != want {
			t.Errorf("the %s side drew %s, want %s", who.label, got, want)
		}
	}

	check(t, long.Set(ctx, 41))
	_, err = long.Expire(ctx, time.Hour)
	check(t, err)
	if reply := s.old.start(t, increment).outcome(); !strings.Contains(reply.Err, "has a TTL") {
		t.Errorf("the first release did not refuse a counter with a TTL: %+v", reply)
	}
	wantNext(s.today, "42")
	check(t, long.Set(ctx, 50))
	wantNext(s.old, "51")
	_, err = long.GetAndDelete(ctx)
	check(t, err)
	wantNext(s.old, "1")

	// The first release made these counters.
	for _, name := range []string{"plain", "striped"} {
		s.old.do(t, peer.Request{Op: "draw", Name: name, Count: 1})
		_, expireErr := client.GetAtomicLong(name).Expire(ctx, time.Hour)
		_, deleteErr := client.GetAtomicLong(name).GetAndDelete(ctx)
		if !errors.Is(expireErr, leash.ErrInvalid) || !errors.Is(deleteErr, leash.ErrInvalid) {
			t.Errorf("the %s generator's counter gave %v and %v, want ErrInvalid", name, expireErr, deleteErr)
		}
	}
}
