//go:build unix

package main

import (
	"os/exec"
	"syscall"
)

// detach keeps the command away from the terminal of whoever runs the tests.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
