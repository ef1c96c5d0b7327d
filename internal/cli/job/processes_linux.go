package job

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of its descendants' orphans, so that none can leave its tree.
func adoptOrphans() error {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is not that of this PID namespace, so the command's processes could not be found")
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// rename sets the name that ps shows and pkill matches.
func rename(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// allProcesses lists /proc again while it finds newcomers, a few times at most. A process that keeps forking and exiting
// is gone before the first pass comes to it. A later pass has little else to read, and is quick enough.
func allProcesses() (all []process) {
	seen := map[int]bool{}
	for pass, known := 0, -1; pass < 5 && len(seen) > known; pass++ {
		known = len(seen)
		for pid := range pids {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			if p, found := readProcess(pid); found {
				all = append(all, p)
			}
		}
	}
	return all
}

// pids yields each pid as soon as /proc lists it.
func pids(yield func(int) bool) {
	dir, err := os.Open("/proc")
	if err != nil {
		return
	}
	defer dir.Close() //nolint:errcheck // it was only read
	for names, err := dir.Readdirnames(1); err == nil; names, err = dir.Readdirnames(1) {
		if pid, err := strconv.Atoi(names[0]); err == nil && !yield(pid) {
			return
		}
	}
}

// readProcess parses the line that proc_pid_stat(5) describes. The name in it may hold any character.
func readProcess(pid int) (p process, found bool) {
	// os.ReadFile makes three times as many system calls, and the time to read every process comes out of the lease.
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	defer unix.Close(fd) //nolint:errcheck // it was only read
	var buffer [1024]byte
	n, _ := unix.Read(fd, buffer[:])
	line := string(buffer[:max(n, 0)])
	nameEnd := strings.LastIndexByte(line, ')')
	fields := strings.Fields(line[nameEnd+1:])
	if len(fields) < 31 {
		return process{}, false
	}
	p.pid, p.name = pid, line[strings.IndexByte(line, '(')+1:nameEnd]
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.start, _ = strconv.ParseUint(fields[19], 10, 64)
	p.ignored, _ = strconv.ParseUint(fields[30], 10, 64)
	switch state, threads := fields[0], fields[17]; {
	case state == "T":
		p.state = paused
	case state == "Z" && threads == "1": // With more threads, only the main one has ended.
		p.state = zombie
	}
	return p, true
}
