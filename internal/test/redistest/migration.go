package redistest

import "strconv"

// Migration is a slot on its way between two masters. Until Finish, the source
// answers ASK for keys it does not have.
type Migration struct {
	cluster  *Cluster
	slot     int
	from, to *Server
}

// BeginMigration marks key's slot as moving to another master. It moves no key.
func (c *Cluster) BeginMigration(key string, to *Server) *Migration {
	c.tb.Helper()
	m := &Migration{cluster: c, slot: c.slotOf(key), from: c.MasterOf(key), to: to}
	m.setSlot(m.to, "IMPORTING", m.from)
	m.setSlot(m.from, "MIGRATING", m.to)
	return m
}

// MoveKeys moves the given keys, or all of the slot's if none is given. Keys
// that the source does not have are ignored.
func (m *Migration) MoveKeys(keys ...string) {
	m.cluster.tb.Helper()
	if len(keys) > 0 {
		m.migrate(keys)
		return
	}
	Eventually(m.cluster.tb, "the slot to empty", func() bool {
		batch := m.from.Strings("CLUSTER", "GETKEYSINSLOT", strconv.Itoa(m.slot), "10000")
		if len(batch) > 0 {
			m.migrate(batch)
		}
		return len(batch) == 0
	})
}

// Finish moves the remaining keys, hands the slot over, and returns once all
// live nodes agree.
func (m *Migration) Finish() {
	c := m.cluster
	c.tb.Helper()
	m.MoveKeys()
	// The target first, or the two would redirect clients to each other.
	m.setSlot(m.to, "NODE", m.to)
	m.setSlot(m.from, "NODE", m.to)
	for _, master := range c.Masters() {
		if master != m.from && master != m.to {
			m.setSlot(master, "NODE", m.to)
		}
	}
	Eventually(c.tb, "agreement on the slot's new owner", func() bool {
		return c.agree(func(v view) bool { return v.owns(c.ids[m.to], m.slot) })
	})
}

func (m *Migration) migrate(keys []string) {
	m.cluster.tb.Helper()
	args := []string{"MIGRATE", host, strconv.Itoa(m.to.port), "", "0", "10000"}
	if m.to.password != "" {
		args = append(args, "AUTH", m.to.password)
	}
	m.from.Do(append(append(args, "KEYS"), keys...)...)
}

func (m *Migration) setSlot(on *Server, state string, peer *Server) {
	m.cluster.tb.Helper()
	on.Do("CLUSTER", "SETSLOT", strconv.Itoa(m.slot), state, m.cluster.ids[peer])
}
