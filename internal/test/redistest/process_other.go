//go:build !linux

package redistest

import "syscall"

// dieWithParent has no equivalent here: only cleanups stop a server.
func dieWithParent() *syscall.SysProcAttr { return nil }

// stopped trusts the signal, for want of a cheap way to ask.
func (*process) stopped() bool { return true }
