package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
	. "github.com/leash/leash/internal/test/harness"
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

// A Cluster stores different data: the keys that go with a name must lie in its slot.
func TestBesideEarlierVersions(t *testing.T) {
	urls := map[string]string{"standalone": Standalone.New(t).URL, "cluster": Cluster.New(t).URL}
	today, last, first := os.Args[0], build(t, version2, ""), build(t, version1, "version1")
	for name, url := range urls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("data of version 1", func(t *testing.T) { useInTurn(t, url, first, today) })
			t.Run("data of version 2", func(t *testing.T) { useInTurn(t, url, last, today, last) })
			t.Run("data of today", func(t *testing.T) { useInTurn(t, url, today, last, today) })
			for _, kinds := range rivals {
				t.Run(fmt.Sprint("the last release holds ", kinds), func(t *testing.T) { exclude(t, url, last, kinds[0], today, kinds[1]) })
				t.Run(fmt.Sprint("today holds ", kinds), func(t *testing.T) { exclude(t, url, today, kinds[0], last, kinds[1]) })
			}
		})
	}
}

// rivals has the kind that is held, and one that it must keep out.
var rivals = [][2]string{
	{"lock", "lock"}, {"fair", "fair"}, {"fenced", "fenced"}, {"redisson tokens", "redisson tokens"},
	{"multi", "lock"}, {"lock", "multi"}, {"mutex", "mutex"},
	{"write", "write"}, {"write", "read"}, {"read", "write"}, {"semaphore", "semaphore"}, {"permits", "permits"},
	{"once", "once"}, {"election", "election"},
}

// useInTurn has the first program create the data, and each later one go on from where it stands.
func useInTurn(t *testing.T, url string, programs ...string) {
	var before map[string]int64
	action := "create"
	for i, program := range programs {
		var values map[string]int64
		line, _ := start(t, program, url, action)
		Equal(t, json.Unmarshal([]byte(line), &values), nil)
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
	p := SpawnCommand(t, exec.Command(program, url, t.Name(), action))
	stop = sync.OnceFunc(func() {
		_ = p.Input.Close() // it is closed already if the peer has ended
		if err := p.Wait(); err != nil {
			t.Errorf("the peer failed at %q: %v", action, err)
		}
	})
	t.Cleanup(stop)
	return Receive(t, p.Lines), stop
}

// build returns the path of the peer, as built in a commit's own tree.
func build(t *testing.T, commit, tags string) string {
	tree := t.TempDir()
	archive, program := filepath.Join(tree, "tree.tar"), filepath.Join(tree, "peer.exe")
	NeedsCommand(t, "git", "-C", "../../..", "archive", "-o", archive, commit) // a shallow clone lacks the commit
	run := func(name string, args ...string) {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = tree, append(os.Environ(), "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s failed in commit %s: %v\n%s", name, commit, err, output)
		}
	}
	const source = "./internal/test/compat/testdata"
	run("tar", "-xf", archive, "--exclude", "internal/test")
	Equal(t, os.CopyFS(filepath.Join(tree, source), os.DirFS("testdata")), nil)
	run("go", "build", "-buildvcs=false", "-tags", tags, "-o", program, source)
	return program
}
