//go:build unix && !linux

package job

// adoptOrphans leaves them to the system's init.
func adoptOrphans() {}

// children selects whom Wait4 reaps.
func (g *group) children() int { return g.pid }
