//go:build unix

package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long killed processes get to end, before they are reported as survivors.
const killPatience = 3 * time.Second

type processState int

const (
	running processState = iota
	paused
	zombie
)

// identity tells a process from a later one that has the same pid.
type identity struct {
	pid   int
	start uint64
}

type process struct {
	identity
	parent, group int
	name          string
	state         processState
	ignored       uint64 // bit n-1 is set if it ignores signal n

	// tree.list sets the rest.
	nested bool // it is the guard of a nested run, or descends from one
	target int  // what to pass to kill(2): minus its group, or its pid if the group has members outside the tree
}

func (p process) ignores(s syscall.Signal) bool { return p.ignored&(1<<(s-1)) != 0 }

// tree is the command and its descendants. They all descend from root, because root adopts their orphans.
type tree struct {
	root    identity
	foreign []process // descendants of root that are not the command's
	group   int       // the command's process group
}

// identify leaves start 0 if the process cannot be read. It keeps the pid, because every process descends from pid 0.
func identify(pid int) identity {
	p, _ := readProcess(pid)
	return identity{pid, p.start}
}

// list returns the tree's processes, parents before their children.
func (t tree) list() []process {
	var found []process
	children, outsiders := map[int][]process{}, map[int]int{} // outsiders counts by process group
	for _, p := range allProcesses() {
		children[p.parent] = append(children[p.parent], p)
		outsiders[p.group]++
	}
	// A group whose members cannot be listed, as on macOS or under hidepid, stands for them all.
	if t.group > 1 && outsiders[t.group] == 0 && exists(t.group) {
		found = append(found, process{identity: identity{pid: -t.group}, group: t.group, name: "process group"})
	}
	add := func(parent process) {
		for _, p := range children[parent.pid] {
			// A process that is older than its parent belonged to an earlier one with that pid.
			if p.start >= parent.start && !includes(t.foreign, p) {
				p.nested = parent.nested || p.name == guardName
				outsiders[p.group]--
				found = append(found, p)
			}
		}
		delete(children, parent.pid)
	}
	if t.root.start == 0 || identify(t.root.pid) == t.root {
		add(process{identity: t.root})
	}
	for i := 0; i < len(found); i++ {
		add(found[i])
	}
	for i, p := range found {
		found[i].target = p.pid
		// Only a signal to a group also reaches the children that its members have forked since they were listed.
		if p.group > 1 && outsiders[p.group] == 0 {
			found[i].target = -p.group
		}
	}
	return found
}

func includes(list []process, p process) bool {
	return slices.ContainsFunc(list, func(q process) bool { return q.identity == p.identity })
}

func everyone(process) bool { return true }

// signal sends s once to each chosen process, and to its group. It returns those of them that had not ended.
func (t tree) signal(s syscall.Signal, chosen func(process) bool) []process {
	list := t.list()
	starts, sent := map[int]uint64{}, map[int]bool{}
	for _, p := range list {
		starts[p.pid] = p.start
	}
	list = slices.DeleteFunc(list, func(p process) bool { return !chosen(p) })
	// Parents stop first and continue last, so that a shell never finds its job stopped.
	if s == unix.SIGCONT {
		slices.Reverse(list)
	}
	for _, p := range list {
		if sent[p.target] {
			continue
		}
		sent[p.target] = true
		// Listing takes time, in which the target's number may have passed to another process.
		number := max(p.target, -p.target)
		if now, found := readProcess(number); !found || now.start == starts[number] {
			_ = unix.Kill(p.target, s) // Reaching one member of a group counts as success, so refusers checks each process.
		}
	}
	return slices.DeleteFunc(list, func(p process) bool { return p.state == zombie })
}

// killTree sends SIGKILL until gone reports that the tree is empty. If that takes too long, it names the survivors.
// It asks for the tree in each round, because the root changes if the guard dies.
func killTree(current func() tree, gone func() bool) error {
	for start := time.Now(); !gone(); time.Sleep(time.Millisecond + time.Since(start)/8) {
		late := time.Since(start) > killPatience
		if left := current().signal(unix.SIGKILL, everyone); late && !gone() {
			if err := refusers("stop", left); err != nil {
				return err
			}
			return fmt.Errorf("could not stop %s within %v", cmp.Or(names(left), "a hidden process"), killPatience)
		}
	}
	return nil
}

// refusers returns an error that names the processes which this one has no right to signal, if there are any.
func refusers(verb string, list []process) error {
	list = slices.DeleteFunc(slices.Clone(list), func(p process) bool { return !errors.Is(unix.Kill(p.pid, 0), unix.EPERM) })
	if len(list) == 0 {
		return nil
	}
	return fmt.Errorf("could not %s %s: %w", verb, names(list), unix.EPERM)
}

func names(list []process) string {
	var each []string
	for _, p := range list {
		each = append(each, fmt.Sprintf("%d (%q)", p.pid, p.name))
	}
	return strings.Join(each, ", ")
}

func exists(group int) bool { return !errors.Is(unix.Kill(-group, 0), unix.ESRCH) }
