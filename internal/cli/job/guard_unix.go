//go:build unix

package job

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const guardArgument = "(guard)"

// guard is a second leash process, which kills the command's group if the first dies or is stopped, and so stops renewing.
// That is also how an outer run's SIGKILL reaches the group of a nested one.
type guard struct {
	process *exec.Cmd
	pipe    io.WriteCloser
}

func startGuard() (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("starting the command's guard: %w", err)
	}
	g := &guard{process: exec.Command(self, guardArgument)}    //nolint:gosec // this very program
	g.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of what kills leash's group
	if g.pipe, err = g.process.StdinPipe(); err == nil {
		err = g.process.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the command's guard: %w", err)
	}
	return g, nil
}

// watch sends the time left, because two processes share no monotonic clock.
func (g *guard) watch(group int, deadline time.Time) {
	fmt.Fprintln(g.pipe, group, int64(time.Until(deadline)))
}

func (g *guard) dismiss() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait() // which closes the pipe only once the guard is gone
}

// IsGuard reports whether Run started this process, which must then call Guard.
func IsGuard(args []string) bool { return len(args) == 1 && args[0] == guardArgument }

// Guard reads lines of a process group and its time left from stdin. It kills the group when that time is up
// or stdin closes, and returns an exit status.
func Guard() int {
	var group int
	var left time.Duration
	// To kill, the groups 0 and 1 mean this one and every process.
	if _, err := fmt.Scanln(&group, &left); err != nil || group <= 1 {
		return 1
	}
	kill := func() { _ = unix.Kill(-group, unix.SIGKILL) }
	expiry := time.AfterFunc(left, kill)
	for {
		if _, err := fmt.Scanln(new(int), &left); err != nil {
			kill()
			return 0
		}
		expiry.Reset(left)
	}
}
