//go:build unix

package job

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardName is the guard's first argument and its process name, which pkill leash does not match.
const guardName = "(guard)"

// order is a message from leash to its guard. Only the first one describes the command.
type order struct {
	Path       string
	Args       []string
	Foreground bool          // the command gets the terminal
	Left       time.Duration // until the command must be dead, as two processes share no monotonic clock
}

// report is a message from the guard to leash. The first one is empty, and asks for the first order.
// The second has Pid or Failure. Each later one has a Signal, or else a Status.
type report struct {
	Pid     int
	Failure syscall.Errno
	Signal  syscall.Signal  // the guard has received it
	Status  unix.WaitStatus // the command has stopped or ended
	Killing bool            // by then the guard had begun to kill the tree
}

// guard is a second leash process, which kills the command's tree if the first dies or is stopped, and so stops renewing.
// It is the command's parent and adopts its orphans, so it finds them all without leash. It exits with 0 when none is left.
type guard struct {
	link    *os.File
	orders  *gob.Decoder
	reports *gob.Encoder
	command *os.Process
	killing atomic.Bool
	empty   atomic.Bool // every descendant has been reaped
}

// IsGuard reports whether Run started this process, which must then call Guard.
func IsGuard(args []string) bool { return len(args) == 2 && args[0] == guardName }

// Guard starts and guards the command that leash describes on the socket whose descriptor is the last argument.
// It returns an exit status.
func Guard() int {
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil || unix.SetNonblock(fd, true) != nil || adoptOrphans() != nil {
		return 1
	}
	unix.CloseOnExec(fd)
	rename(guardName)
	link := os.NewFile(uintptr(fd), "leash") //nolint:gosec // the descriptor is valid
	g := &guard{link: link, orders: gob.NewDecoder(link), reports: gob.NewEncoder(link)}
	signals := Listen()
	catch(signals, relayed...)
	g.report(report{})
	if g.start() != nil {
		return 1
	}

	var helpers sync.WaitGroup
	helpers.Go(g.watch)
	helpers.Go(func() {
		for received := range signals { // A command that signals its parent means leash.
			g.report(report{Signal: received.(syscall.Signal)})
		}
	})
	g.reap()
	signal.Stop(signals)
	close(signals)
	_ = link.Close()
	helpers.Wait()
	return 0
}

// report ignores errors, because watch notices when leash is gone.
func (g *guard) report(r report) { _ = g.reports.Encode(r) }

func (g *guard) start() (err error) {
	var first order
	if err := g.orders.Decode(&first); err != nil {
		return err
	}
	if err := g.link.SetReadDeadline(time.Now().Add(first.Left)); err != nil {
		return err
	}
	g.command, err = os.StartProcess(first.Path, first.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: first.Foreground, Ctty: openTerminal().fd},
	})
	if err != nil {
		failure := unix.EINVAL
		errors.As(err, &failure)
		g.report(report{Failure: failure})
		return err
	}
	signal.Ignore(unix.SIGTTOU) // The guard writes to the terminal from the background.
	g.report(report{Pid: g.command.Pid})
	return nil
}

// reap reports the command's stops and its end, and returns when no descendant is left.
func (g *guard) reap() {
	for leader := g.command.Pid; ; {
		pid, status, err := waitForChild()
		if err != nil {
			break
		}
		if pid == leader {
			g.report(report{Status: status, Killing: g.killing.Load()})
			if !stopped(status) {
				leader = 0 // An orphan may get the same pid.
			}
		}
	}
	for runtime.GOOS != "linux" && exists(g.command.Pid) { // There the orphans have gone to init.
		time.Sleep(10 * time.Millisecond)
	}
	g.empty.Store(true)
}

// watch kills the tree when the time is up or leash is gone. It never writes to leash, which may not be reading.
func (g *guard) watch() {
	for {
		var next order
		err := g.orders.Decode(&next)
		if err == nil {
			_ = g.link.SetReadDeadline(time.Now().Add(next.Left))
			continue
		}
		g.kill()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		_ = g.link.SetReadDeadline(time.Time{})
	}
}

func (g *guard) kill() {
	g.killing.Store(true)
	// The command's own group need not wait for the listing. Its number is not reused while its leader exists.
	if !g.empty.Load() && g.command.Signal(syscall.Signal(0)) == nil {
		_ = unix.Kill(-g.command.Pid, unix.SIGKILL)
	}
	descendants := func() tree { return tree{root: identify(os.Getpid()), group: g.command.Pid} }
	if err := killTree(descendants, g.empty.Load); err != nil {
		fmt.Fprintln(os.Stderr, "leash: the guard", err)
	}
}

// waitForChild stands in for os.Process.Wait, which reports neither stops nor orphans. It fails when no child is left.
func waitForChild() (pid int, status unix.WaitStatus, err error) {
	for {
		pid, err = unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		if !errors.Is(err, unix.EINTR) {
			return pid, status, err
		}
	}
}

// stopped exists because WaitStatus.Stopped is false for SIGSTOP on macOS and the BSDs.
func stopped(status unix.WaitStatus) bool { return !status.Exited() && !status.Signaled() }
