package redistest

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

// dieWithParent covers the exits that skip cleanups, such as a test timeout.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// stopped reports whether SIGSTOP has taken effect.
func (p *process) stopped() bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid))
	return err != nil || bytes.Contains(stat, []byte(") T "))
}
