package redistest

import (
	"os"
	"os/exec"
	"runtime"
)

// process is one run of a server binary.
type process struct {
	*os.Process
	done chan struct{} // closed once the process has been reaped
}

// spawn runs binary in dir, replacing the file at logPath with its output.
func spawn(binary string, args []string, dir, logPath string) (*process, error) {
	// With a pipe, Wait would also wait for the children a server forks to save.
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.SysProcAttr = dieWithParent()

	started, done := make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		// The parent-death signal follows the thread that forked, not the
		// process, so that thread has to outlive the server.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // being killed is the normal end
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &process{Process: cmd.Process, done: done}, nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) kill() {
	_ = p.Kill() // fails only if it has exited already
	<-p.done
}
