package main

import (
	"os/exec"
	"slices"
	"testing"
)

// orphan prints the parent of an orphan, kills it, and waits until its zombie is gone.
const orphan = `pid=$(sleep 100 >/dev/null & echo $!)
	test "$(cut -d" " -f4 /proc/$pid/stat)" = $PPID && echo adopted
	kill $pid; while test -e /proc/$pid; do sleep 0.01; done; echo reaped`

func TestRunReapsOrphans(t *testing.T) {
	t.Parallel()
	anySite(t).script("job", orphan).exits(0).printed("^adopted$", "^reaped$")
}

func TestRunAsInit(t *testing.T) {
	t.Parallel()
	namespace := []string{"--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if out, err := exec.Command("unshare", append(namespace, "true")...).CombinedOutput(); err != nil {
		t.Skipf("no PID namespace: %v: %s", err, out)
	}
	s := anySite(t)
	for signal, status := range map[string]int{"TERM": 143, "INT": 130} {
		command := []string{self(t), "run", "job", "--", "sh", "-c", orphan + "; kill -" + signal + " $PPID; read line"}
		s.launch(s.program("unshare", slices.Concat(namespace, command)...)).exits(status).printed("^adopted$", "^reaped$")
		s.mustBeFree("job")
	}

	command := []string{self(t), "run", "job", "--lease", "9s", "--", "sh", "-c", withWorker + `setsid -f sh -c "$W" worker; read line`}
	p := s.launch(s.program("unshare", slices.Concat(namespace, command)...)).await("worker is")
	s.Do("DEL", "job")
	p.exits(76).printed("worker got TERM", "stopped the command")
	// The pids in another namespace's /proc would name the wrong processes.
	s.launch(s.program("unshare", slices.Concat(namespace[:len(namespace)-1], command)...)).exits(126).printed("/proc is not").hid("worker is")
	s.mustBeFree("job")
}
