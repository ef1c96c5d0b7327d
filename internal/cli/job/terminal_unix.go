//go:build unix

package job

import (
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the controlling terminal, which leash lends to the command as a shell would.
// Without one, fd is -1 and every call on it fails harmlessly. So do calls after a hang-up.
type terminal struct {
	fd     int
	modes  *term.State // as they were when it was last lent
	wanted bool        // the command is interactive, or has tried to use the terminal
	lent   bool
}

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return &terminal{fd: -1}
	}
	// In a pipeline the terminal stays with the neighbours, such as a pager, until the command asks for it.
	return &terminal{fd: fd, wanted: term.IsTerminal(unix.Stdin) && term.IsTerminal(unix.Stdout)}
}

func (t *terminal) close() { _ = unix.Close(t.fd) }

func ownGroup() int {
	group, _ := unix.Getpgid(os.Getpid())
	return group
}

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return group
}

func (t *terminal) isOurs() bool { return t.fd >= 0 && t.foreground() == ownGroup() }

// isWith reports whether the group still has the terminal, or passed it to one that has ended.
func (t *terminal) isWith(group int) bool {
	return t.lent && (t.foreground() == group || !exists(t.foreground()))
}

// prepareLoan reports whether the command is to get the terminal now.
func (t *terminal) prepareLoan() bool {
	if !t.wanted || !t.isOurs() {
		return false
	}
	t.modes, _ = term.GetState(t.fd)
	t.lent = true
	return true
}

func (t *terminal) lend(group int) {
	if t.prepareLoan() {
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group)
	}
}

func (t *terminal) takeBack() {
	if t.lent {
		_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, ownGroup())
	}
	t.lent = false
}

// restoreModes tidies up after a command that was killed, perhaps with echo off.
func (t *terminal) restoreModes() {
	if t.modes != nil {
		_ = term.Restore(t.fd, t.modes)
	}
}
