//go:build unix

package job

import (
	"encoding/gob"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/leash/leash/internal/task"
)

// guardLink is leash's handle on its guard.
type guardLink struct {
	process *os.Process
	socket  *os.File
	orders  *gob.Encoder
	reports chan report   // closes when the guard ends
	exited  chan struct{} // closes once status is set
	status  unix.WaitStatus
	helpers sync.WaitGroup

	guarded  tree // the command's processes while the guard lives
	orphaned tree // the same processes once the guard has died, and left them to leash
}

// startGuard starts a guard with the environment that the command is to inherit.
func startGuard(env []string) (*guardLink, error) {
	self, err := os.Executable()
	err = errors.Join(err, adoptOrphans())
	if err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	// The guard's end keeps its number. A fixed one could replace a descriptor that the command is to inherit.
	defer unix.Close(ends[1]) //nolint:errcheck // the descriptor is valid
	unix.CloseOnExec(ends[0])
	socket := os.NewFile(uintptr(ends[0]), "guard") //nolint:gosec // the descriptor is valid
	l := &guardLink{socket: socket, orders: gob.NewEncoder(socket), reports: make(chan report), exited: make(chan struct{})}
	l.orphaned.root = identify(os.Getpid())
	l.orphaned.foreign = l.orphaned.list() // A shell that became leash by exec may have left it children.
	l.process, err = os.StartProcess(self, []string{self, guardName, strconv.Itoa(ends[1])}, &os.ProcAttr{
		Env: env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys: &syscall.SysProcAttr{Setpgid: true}, // out of reach of what kills leash's group
	})
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	l.guarded.root = identify(l.process.Pid)
	l.helpers.Go(l.receive)
	l.helpers.Go(l.reap)
	return l, nil
}

// send ignores errors, because reports closes when the guard is gone.
func (l *guardLink) send(o order) { _ = l.orders.Encode(o) }

func (l *guardLink) receive() {
	defer close(l.reports)
	for decoder := gob.NewDecoder(l.socket); ; {
		var r report
		if decoder.Decode(&r) != nil {
			return
		}
		l.reports <- r
	}
}

// reap waits for the guard's end. It reaps every other child too, as a container's init must.
func (l *guardLink) reap() {
	defer close(l.exited)
	for {
		pid, status, err := waitForChild()
		switch {
		case err == nil && pid != l.process.Pid:
		case stopped(status):
			_ = l.process.Signal(unix.SIGCONT) // A stopped guard would guard nothing.
		default:
			l.status = status
			return
		}
	}
}

func (l *guardLink) hasExited() bool { return task.IsClosed(l.exited) }

// died reports whether the guard has ended before the command's last process.
func (l *guardLink) died() bool { return l.hasExited() && l.status != 0 }

// gone reports whether the command and all its descendants have ended.
func (l *guardLink) gone() bool {
	return l.hasExited() && (l.status == 0 || len(l.orphaned.signal(0, everyone)) == 0)
}

func (l *guardLink) tree() tree {
	if l.died() {
		return l.orphaned
	}
	return l.guarded
}

// dismiss leaves running whatever is left of the tree. The socket closes last, or the guard would kill that.
func (l *guardLink) dismiss() {
	if !l.hasExited() {
		_ = l.process.Kill()
	}
	for range l.reports { //nolint:revive // until the guard is gone
	}
	l.helpers.Wait()
	_ = l.socket.Close()
	_ = l.process.Release()
}
