//go:build unix

package job

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// group is a running command, which leads a process group of its own.
type group struct {
	Spec
	pid      int
	changes  chan unix.WaitStatus // the leader's stops, then its end
	terminal *terminal
	guard    *guard

	suspendAsked bool // leash has passed on a SIGTSTP
	askedToEnd   bool // leash has passed on a signal that asks for that, or the leader has died of one
	interrupted  bool // leash has passed on a SIGINT
}

// Run runs the command until it exits or is evicted. A process calls it once.
func Run(spec Spec) (Ending, error) {
	guard, err := startGuard()
	if err != nil {
		return Ending{}, err
	}
	defer guard.dismiss()
	g := &group{Spec: spec, changes: make(chan unix.WaitStatus), terminal: openTerminal(), guard: guard}
	defer g.terminal.close()

	// SIGPIPE is caught so that a message to a closed stderr cannot kill leash.
	catch(g.Signals, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT, unix.SIGPIPE)
	adoptOrphans()
	process, err := os.StartProcess(g.Path, g.Args, &os.ProcAttr{
		Env: g.Env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: g.terminal.lendAtStart(),
	})
	// Taking the terminal back raises SIGTTOU. Ignored any earlier, the command would inherit that.
	signal.Ignore(unix.SIGTTOU)
	if err != nil {
		g.terminal.takeBack()
		return Ending{}, err
	}
	defer process.Release() //nolint:errcheck // it only closes a handle
	g.pid = process.Pid
	guard.watch(g.pid, g.Deadline)
	go g.reap() // supervise drains changes until it closes
	return g.supervise(), nil
}

// reap stands in for os.Process.Wait, which does not report stops.
func (g *group) reap() {
	defer close(g.changes)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(g.children(), &status, unix.WUNTRACED, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		if pid != g.pid {
			continue // an orphan
		}
		g.changes <- status
		if !stopped(status) {
			return
		}
	}
}

// stopped exists because WaitStatus.Stopped is false for SIGSTOP on macOS and the BSDs.
func stopped(status unix.WaitStatus) bool { return !status.Exited() && !status.Signaled() }

func (g *group) supervise() Ending {
	var last *unix.WaitStatus
	var poll <-chan time.Time // no event tells that a group is empty
	for changes := g.changes; changes != nil || g.lingers(); {
		select {
		case <-poll:
		case <-g.Lost:
			g.evict()
			return Ending{Evicted: true}
		case deadline := <-g.Renewed:
			if deadline.After(g.Deadline) { // answers can overtake each other
				g.Deadline = deadline
				g.guard.watch(g.pid, deadline)
			}
		case received := <-g.Signals:
			// Without its leader, nothing would tell leash that the group has stopped.
			if changes != nil || received != unix.SIGTSTP {
				g.relay(received.(syscall.Signal))
			}
		case status, running := <-changes:
			switch {
			case !running:
				changes, poll = nil, time.Tick(10*time.Millisecond)
			case stopped(status):
				g.followStop(status.StopSignal())
			default:
				// A supervisor may signal every process, and the leader die before leash has seen its own signal.
				last = &status
				g.askedToEnd = g.askedToEnd || status.Signal() == unix.SIGTERM || status.Signal() == unix.SIGHUP
			}
		}
	}
	if last == nil {
		return Ending{Status: 1} // Wait4 failed
	}
	return g.finish(*last)
}

// lingers reports whether a group that was asked to end outlives its leader, as a worker does the shell that started it.
func (g *group) lingers() bool {
	for { // zombies count as members
		if pid, _ := unix.Wait4(g.children(), nil, unix.WNOHANG, nil); pid <= 0 {
			return g.askedToEnd && exists(g.pid)
		}
	}
}

// send ignores errors: the group may have just ended.
func (g *group) send(s syscall.Signal) { _ = unix.Kill(-g.pid, s) }

func (g *group) relay(s syscall.Signal) {
	switch s {
	case unix.SIGPIPE:
		return
	case unix.SIGCONT:
		g.resume()
		return
	case unix.SIGTSTP:
		g.suspendAsked = true
	case unix.SIGINT:
		g.interrupted, g.askedToEnd = true, true
	case unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT:
		g.askedToEnd = true
	}
	g.send(s)
}

func (g *group) finish(status unix.WaitStatus) Ending {
	hadTerminal := g.terminal.isWith(g.pid)
	if hadTerminal {
		g.terminal.takeBack()
	}
	if status.Exited() {
		return Ending{Status: status.ExitStatus()}
	}
	if hadTerminal {
		g.terminal.restoreModes()
	}
	ending := EndedBy(status.Signal())
	ending.hadTerminal = hadTerminal && !g.interrupted
	ending.Evicted = status.Signal() == unix.SIGKILL && !g.Held() // by the guard
	return ending
}

// evict asks the group to end, and kills what is left after the grace. It prints nothing, as stderr may block.
// A suspended group is not woken for this, since its lease may be long over.
func (g *group) evict() {
	g.send(unix.SIGTERM)
	deadline := time.Now().Add(g.Grace)
	for exists(g.pid) && time.Now().Before(deadline) {
		time.Sleep(min(5*time.Millisecond, time.Until(deadline))) // no event tells that a group is empty
	}
	g.send(unix.SIGKILL)
	for range g.changes { //nolint:revive // until the leader is reaped
	}
	if g.terminal.lent {
		g.terminal.takeBack()
		g.terminal.restoreModes()
	}
}

func exists(group int) bool { return !errors.Is(unix.Kill(-group, 0), unix.ESRCH) }

// Imitate returns the status to exit with, unless SIGINT ended the command: then leash dies of it too,
// because a shell leaves a loop or a script only for that.
func (e Ending) Imitate() int {
	// The kernel lets no init die of its own signal.
	if e.signal != unix.SIGINT || signal.Ignored(unix.SIGINT) || os.Getpid() == 1 {
		return e.Status
	}
	target := os.Getpid()
	if e.hadTerminal {
		target = 0 // the Ctrl-C was meant for the script around leash as well
	}
	signal.Reset(unix.SIGINT)
	_ = unix.Kill(target, unix.SIGINT)
	time.Sleep(time.Second) // another thread may take the signal
	return e.Status
}
