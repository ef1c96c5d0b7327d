package redistest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// view is what one node believes about the cluster, by node ID.
type view map[string]member

type member struct {
	master string // the ID of its master, or "-"
	slots  []slotRange
}

type slotRange struct{ first, last int }

// viewOf reads CLUSTER NODES. The view is empty if s does not answer.
func viewOf(s *Server) view {
	const idField, masterField, firstSlotField = 0, 3, 8
	v := make(view)
	for line := range strings.Lines(s.peek("CLUSTER", "NODES")) {
		fields := strings.Fields(line)
		if len(fields) < firstSlotField {
			continue
		}
		m := member{master: fields[masterField]}
		for _, field := range fields[firstSlotField:] {
			from, to, _ := strings.Cut(field, "-")
			first, errFirst := strconv.Atoi(from)
			last, errLast := strconv.Atoi(cmp.Or(to, from))
			// What does not parse is the marker of a migration.
			if errFirst == nil && errLast == nil {
				m.slots = append(m.slots, slotRange{first, last})
			}
		}
		v[fields[idField]] = m
	}
	return v
}

func (v view) hasSlots(id string) bool { return len(v[id].slots) > 0 }

func (v view) owns(id string, slot int) bool {
	return slices.ContainsFunc(v[id].slots, func(r slotRange) bool { return r.first <= slot && slot <= r.last })
}
