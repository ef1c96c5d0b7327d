package main

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func flags(t *testing.T, args ...string) config {
	t.Helper()
	cfg, err := parseFlags(args, io.Discard)
	must(t, err)
	return cfg
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindOfLoadRuns(t *testing.T) {
	dir := t.TempDir()
	chart, cpu, heap := filepath.Join(dir, "chart.svg"), filepath.Join(dir, "cpu"), filepath.Join(dir, "heap")
	cfg := flags(t, "-loads", "^(solo|names|hot|sale|crowd-1ms|crowd-cluster|nested|handoff|next|block1)$",
		"-length", "30ms", "-rounds", "1", "-chart", chart, "-cpuprofile", cpu, "-memprofile", heap)
	var out strings.Builder
	must(t, run(t, cfg, &out, io.Discard))

	for _, l := range selectLoads(cfg) {
		_, table, _ := strings.Cut(out.String(), "(`"+l.id+"`)")
		table, _, _ = strings.Cut(table, "###")
		for _, e := range l.entrants {
			if !strings.Contains(table, "| "+e.name+" |") {
				t.Errorf("%s has no row for %s:\n%s", l.id, e.name, table)
			}
		}
	}
	svg, err := os.ReadFile(chart)
	must(t, err)
	must(t, xml.Unmarshal(svg, new(struct{})))
	for _, path := range []string{cpu, heap} {
		if data, err := os.ReadFile(path); len(data) == 0 {
			t.Errorf("%s is empty: %v", path, err)
		}
	}
}

func TestHeldLocksAreCounted(t *testing.T) {
	s, err := holdMany(newRig(t, flags(t, "-held-lease", "1500ms")), 500)
	must(t, err)
	if s[lost] != 0 || s[heapEach] <= 0 || s[renewEach] <= 0 {
		t.Errorf("lost %v, heap %v, renewal %v", s[lost], s[heapEach], s[renewEach])
	}
}

func TestALockThatExcludesNobodyIsCaught(t *testing.T) {
	sieve := contender{role: goPeer, open: func(*site, int) (client, error) {
		lock := func(context.Context, string) (held, error) { return unlockFunc(func() error { return nil }), nil }
		return client{lock: lock, close: func() {}}, nil
	}}
	r := newRig(t, flags(t))
	for _, sale := range []bool{false, true} {
		_, err := sieve.racer(shape{clients: 4, callers: 4, names: 1, sale: sale}).run(r, 500*time.Millisecond)
		if !errors.Is(err, errOverlap) {
			t.Errorf("with sale %t: %v", sale, err)
		}
	}
	if _, err := sieve.handoff(r, 50*time.Millisecond); !errors.Is(err, errOverlap) {
		t.Errorf("handoff: %v", err)
	}
}

func TestCommandsAreCountedWithoutTheSale(t *testing.T) {
	r := newRig(t, flags(t))
	// A lone redsync caller sends SET and a script, which calls GET and DEL.
	for _, want := range []struct {
		contender      contender
		sent, scripted float64
	}{{floor, 2, 0}, {libraries[1], 2, 2}} {
		s, err := want.contender.racer(shape{clients: 1, callers: 1, names: 1, sale: true}).run(r, 200*time.Millisecond)
		must(t, err)
		if math.Abs(s[sent]-want.sent) > 0.2 || math.Abs(s[scripted]-want.scripted) > 0.2 {
			t.Errorf("%s: %v sent and %v in scripts", want.contender.name, s[sent], s[scripted])
		}
	}
}

func TestGoalsAreJudgedAgainstTheBestPeer(t *testing.T) {
	runs := func(name string, of role, values ...float64) series {
		s := series{entrant: entrant{name: name, role: of}}
		for _, v := range values {
			s.samples = append(s.samples, sample{rate: v, worstWait: v / 1000})
		}
		return s
	}
	res := result{series: []series{
		runs("leash", subject, 30, 10, 20), runs("low", goPeer, 4, 4, 4), runs("high", goPeer, 10, 10, 5), runs("bare", baseline, 99, 99, 99),
	}}
	for g, want := range map[goal]string{
		{metric: rate, against: goPeer, target: 2}:      "high: 10 (5–10)|2× (1–4)|2×|yes",
		{metric: worstWait, against: goPeer, target: 1}: "low: 4 ms (4 ms–4 ms)|0.2× (0.133–0.4)|1×|**no**",
		{metric: rate, target: 21}:                      "||≥ 21|**no**",
	} {
		if cells, _ := (results{}).judge(res, g); strings.Join(cells[2:], "|") != want {
			t.Errorf("got %q, want %q", cells, want)
		}
	}
}

func TestAStuckHandOffFailsOnlyLeash(t *testing.T) {
	stuck := contender{role: goPeer, open: func(*site, int) (client, error) {
		lock := func(ctx context.Context, _ string) (held, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return client{lock: lock, close: func() {}}, nil
	}}
	r := newRig(t, flags(t))
	s, err := stuck.handoff(r, time.Millisecond)
	if err != nil || s[stalled] != 1 {
		t.Errorf("a peer got %v and error %v", s, err)
	}
	stuck.role = subject
	if _, err := stuck.handoff(r, time.Millisecond); !errors.Is(err, context.Canceled) {
		t.Errorf("leash got error %v", err)
	}
}
