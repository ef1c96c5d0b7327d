//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// settling is how long the rest of a group gets to handle SIGTSTP, as an editor does to reset the screen.
const settling = 100 * time.Millisecond

// followStop makes leash and the command look like one job to the shell.
// Go cannot undo its handler for SIGTSTP, so leash stops itself with SIGSTOP.
func (g *group) followStop(cause syscall.Signal) {
	switch {
	case cause == unix.SIGTTIN || cause == unix.SIGTTOU:
		g.terminal.wanted = true
		if g.terminal.isOurs() {
			g.resume()
		} else {
			g.awaitTerminal()
		}
	case !g.suspendAsked && !g.terminal.lent:
		// Somebody paused the command alone. It keeps the lock.
	case leadsSession():
		g.resume()
	case g.suspendAsked:
		g.suspend(os.Getpid(), unix.SIGSTOP)
	default:
		g.suspend(0, unix.SIGSTOP) // the Ctrl-Z was meant for the script around leash as well
	}
}

// leadsSession reports that there is no shell to continue leash's group, as under ssh -t.
func leadsSession() bool {
	session, _ := unix.Getsid(0)
	return session == ownGroup()
}

// awaitTerminal stops until a shell continues leash. The kernel discards that stop if the job has no shell any more.
// The command can then never get the terminal, and would keep the lock for good.
func (g *group) awaitTerminal() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	g.suspend(0, unix.SIGTTIN)
	for range 10 { // a real stop, however long, uses up only one of these
		select {
		case <-continued:
			return
		case <-time.After(settling):
		}
	}
	g.send(unix.SIGKILL)
}

func (g *group) suspend(target int, with syscall.Signal) {
	time.Sleep(min(settling, g.Grace))
	g.send(unix.SIGSTOP) // nothing may run on while nobody renews the lock
	g.terminal.takeBack()
	g.Suspending()
	_ = unix.Kill(target, with)
}

func (g *group) resume() {
	g.suspendAsked = false
	if g.Held() {
		g.terminal.lend(g.pid)
		g.send(unix.SIGCONT)
	}
}
