package compat

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
	"github.com/leash/leash/internal/test/redistest"
)

// The commits that write each format version. Version 2 is the last release.
const version1, version2 = "b0aee08", "ba0b1b2"

// The test binary is today's peer.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], "redis://") {
		peer.Main()
		return
	}
	m.Run()
}

func TestBesideEarlierVersions(t *testing.T) {
	url := redistest.Start(t).URL()
	today, last := os.Args[0], build(t, version2, "")
	t.Run("data of version 1", func(t *testing.T) { useInTurn(t, url, build(t, version1, "version1"), today) })
	t.Run("data of version 2", func(t *testing.T) { useInTurn(t, url, last, today, last) })
	t.Run("data of today", func(t *testing.T) { useInTurn(t, url, today, last, today) })
	for _, kinds := range [][2]string{
		{"lock", "lock"}, {"fair", "fair"}, {"multi", "lock"}, {"lock", "multi"}, {"mutex", "mutex"},
		{"write", "write"}, {"write", "read"}, {"read", "write"}, {"semaphore", "semaphore"}, {"permits", "permits"},
		{"once", "once"}, {"election", "election"},
	} {
		t.Run(fmt.Sprint("the last release holds ", kinds), func(t *testing.T) { exclude(t, url, last, kinds[0], today, kinds[1]) })
		t.Run(fmt.Sprint("today holds ", kinds), func(t *testing.T) { exclude(t, url, today, kinds[0], last, kinds[1]) })
	}
}

// useInTurn has the first program create the data, and each later one go on from where it stands.
func useInTurn(t *testing.T, url string, programs ...string) {
	var before map[string]int64
	action := "create"
	for i, program := range programs {
		var values map[string]int64
		line, _ := start(t, program, url, action)
		check(t, json.Unmarshal([]byte(line), &values))
		for name, old := range before {
			clock := strings.HasPrefix(name, "clock")
			if clock && values[name] <= old || !clock && values[name] != old+1 {
				t.Errorf("program %d took the %s from %d to %d", i, name, old, values[name])
			}
		}
		before, action = values, "use"
	}
}

// exclude checks that the rival is refused while the holder has the lock, and only then.
func exclude(t *testing.T, url, holder, held, rival, wanted string) {
	try := func(program, kind, want string) (stop func()) {
		got, stop := start(t, program, url, kind)
		if got != want {
			t.Fatalf("the %s was %s, want %s", kind, got, want)
		}
		return stop
	}
	unlock := try(holder, held, "held")
	try(rival, wanted, "refused")
	unlock()
	if held != "once" { // its result is kept
		try(rival, wanted, "held")
	}
}

// start returns the first line that a peer prints, and a function that ends the peer. Each test has its own key prefix.
func start(t *testing.T, program, url, action string) (line string, stop func()) {
	cmd := exec.Command(program, url, t.Name(), action)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
			t.Errorf("the peer failed at %q: %v", action, err)
		}
	})
	t.Cleanup(stop)
	line, err = bufio.NewReader(out).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line), stop
}

// build returns the path of the peer, as built in a commit's own tree.
func build(t *testing.T, commit, tags string) string {
	tree := t.TempDir()
	archive, program := filepath.Join(tree, "tree.tar"), filepath.Join(tree, "peer.exe")
	output, err := exec.Command("git", "-C", "../../..", "archive", "-o", archive, commit).CombinedOutput()
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("this test needs git, and a clone that has commit %s: %v: %s", commit, err, output)
	}
	run := func(name string, args ...string) {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = tree, append(os.Environ(), "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s failed in commit %s: %v\n%s", name, commit, err, output)
		}
	}
	const source = "./internal/test/compat/testdata"
	run("tar", "-xf", archive, "--exclude", "internal/test")
	check(t, os.CopyFS(filepath.Join(tree, source), os.DirFS("testdata")))
	run("go", "build", "-buildvcs=false", "-tags", tags, "-o", program, source)
	return program
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
