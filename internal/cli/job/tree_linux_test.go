package job

import (
	"math"
	"os"
	"os/exec"
	"slices"
	"testing"
)

// Reading /proc can fail for a moment, as when the system has no descriptor left. This test only lists, and signals nothing.
func TestARootThatCannotBeReadAdoptsNoStranger(t *testing.T) {
	if found := (tree{root: identify(math.MaxInt32)}).list(); len(found) > 0 {
		t.Errorf("the tree of no process has %d members", len(found))
	}
}

func TestARootThatCouldNotBeReadKeepsItsChildren(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "100")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	found := tree{root: identity{pid: os.Getpid()}}.list()
	if !slices.ContainsFunc(found, func(p process) bool { return p.pid == child.Process.Pid }) {
		t.Errorf("the tree is %v, without %d", found, child.Process.Pid)
	}
}
