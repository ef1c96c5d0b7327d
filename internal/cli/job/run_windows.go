package job

import (
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Run runs the command in a job object until it exits or is evicted. Windows has no request to stop that
// every program hears, so there is no grace. The console itself sends Ctrl-C to the command.
func Run(spec Spec) (Ending, error) {
	object, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return Ending{}, os.NewSyscallError("CreateJobObject", err)
	}
	defer windows.CloseHandle(object) //nolint:errcheck // the handle is valid
	// If leash dies, its handle closes and takes the command along.
	if err := setLimits(object, windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err != nil {
		return Ending{}, err
	}
	command := &exec.Cmd{Path: spec.Path, Args: spec.Args, Env: spec.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if err := command.Start(); err != nil {
		return Ending{}, err
	}
	if err := assign(object, command.Process); err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
		return Ending{}, err
	}

	exited := make(chan struct{})
	var waiter sync.WaitGroup
	defer waiter.Wait()
	waiter.Go(func() {
		_ = command.Wait() // ProcessState has the outcome
		close(exited)
	})
	select {
	case <-spec.Lost:
		_ = windows.TerminateJobObject(object, 1)
		return Ending{Evicted: true}, nil
	case <-exited:
		_ = setLimits(object, 0) // what the command left running stays, as on Unix
		return Ending{Status: command.ProcessState.ExitCode()}, nil
	}
}

func setLimits(object windows.Handle, flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(object, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))) //nolint:gosec // the call takes a pointer
	return os.NewSyscallError("SetInformationJobObject", err)
}

func assign(object windows.Handle, process *os.Process) error {
	var failure error
	if err := process.WithHandle(func(handle uintptr) {
		failure = windows.AssignProcessToJobObject(object, windows.Handle(handle))
	}); err != nil {
		return err
	}
	// A command that has exited already cannot be assigned, and need not be.
	if failure != nil && hasExited(process) {
		return nil
	}
	return os.NewSyscallError("AssignProcessToJobObject", failure)
}

func hasExited(process *os.Process) (exited bool) {
	_ = process.WithHandle(func(handle uintptr) {
		state, _ := windows.WaitForSingleObject(windows.Handle(handle), 0)
		exited = state == windows.WAIT_OBJECT_0
	})
	return exited
}

// Imitate returns the status to exit with.
func (e Ending) Imitate() int { return e.Status }

// IsGuard is always false: the job object does a guard's work.
func IsGuard([]string) bool { return false }

// Guard is never called on Windows.
func Guard() int { return 1 }
