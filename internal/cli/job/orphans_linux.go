package job

import "golang.org/x/sys/unix"

// adoptOrphans makes leash the parent of the command's orphans, as it is anyway when it is a container's init.
// Under an init that never reaps, their zombies would keep the group, and so the lock, for good.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// children selects whom Wait4 reaps: everybody. That may be the guard, which os.Process knows by a pidfd.
func (*group) children() int { return -1 }
