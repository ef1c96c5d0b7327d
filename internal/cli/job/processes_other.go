//go:build unix && !linux

package job

// These systems list no processes for leash, so a tree is the command's process group alone.

func adoptOrphans() error { return nil }

func rename(string) {}

func allProcesses() []process { return nil }

func readProcess(int) (process, bool) { return process{}, false }
