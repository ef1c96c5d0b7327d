package link

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/task"
)

const (
	// refreshEvery bounds how often trouble makes the Link ask a Cluster for its slots, and how long one asking takes.
	refreshEvery = 2 * time.Second
	// neededRefreshEvery is the same bound for callers that cannot go on without an address.
	neededRefreshEvery = 100 * time.Millisecond
)

// slotMap says which master has each slot of a Cluster. rueidis has such a map too, but does not show it.
//
// It is loaded on connecting and after trouble, and MOVED corrects single slots. If the two race, the later store wins,
// even with the older news. That is safe because the map may always be stale: it decides whose limits a call takes
// and where it is sent first, and a node that lacks the slot redirects the call without running it.
type slotMap struct {
	owners   atomic.Pointer[slotOwners] // owners is nil outside a Cluster.
	fallback *master                    // fallback stands for each slot whose master is unknown: outside a Cluster, for all.

	refreshing task.Singleflight
	last       atomic.Pointer[slotLoad] // last is nil outside a Cluster.

	mu        sync.Mutex
	byAddress map[string]*master // byAddress has each master that is in use, so that all its slots share its limits.
}

// slotOwners has each slot's master, or nil if that is unknown.
type slotOwners [keys.Slots]atomic.Pointer[master]

// slotLoad is what came of asking the Cluster for its slots. It never changes.
type slotLoad struct {
	ended   time.Duration // ended is a time by Link.now.
	source  string        // source is the address of the node that answered or refused, or "" if none did.
	masters []string      // masters are the addresses in the last answer.
}

// at returns the master at an address.
func (s *slotMap) at(address string) *master {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byAddress[address] == nil {
		if s.owners.Load() == nil {
			clear(s.byAddress) // Outside a Cluster, a new master replaces the only one.
		}
		s.byAddress[address] = newMaster(address)
	}
	return s.byAddress[address]
}

// masterFor returns the key's master as far as the map knows. It does no I/O.
func (l *Link) masterFor(key string) *master {
	if owners := l.slots.owners.Load(); owners != nil && key != "" {
		return cmp.Or(owners[keys.Slot(key)].Load(), l.slots.fallback)
	}
	return l.slots.fallback
}

// MasterOf returns the address of the key's master. If that is unknown it returns LiveNode, which will answer MOVED.
func (l *Link) MasterOf(ctx context.Context, deadline time.Time, key string) string {
	nodes := l.Nodes()
	if m := l.masterFor(key); nodes[m.address] != nil && !m.stale.Load() && !m.silent(l.now()) {
		return m.address
	}
	live := l.LiveNode(ctx, deadline) // That refreshes the map.
	if address := l.masterFor(key).address; nodes[address] != nil {
		return address
	}
	return live
}

// LiveNode returns the address of the only master, or of a Cluster's node that has just answered. It is "" if there is none.
func (l *Link) LiveNode(ctx context.Context, deadline time.Time) string {
	if !l.Clustered() {
		for address := range l.Nodes() {
			return address
		}
		return ""
	}
	refresh := l.refreshSlots(neededRefreshEvery)
	if refresh != nil {
		l.await(ctx, deadline, refresh)
	}
	return l.slots.last.Load().source
}

// Masters returns the sorted addresses of the masters, those that are down included. It keeps trying through an outage.
func (l *Link) Masters(ctx context.Context) ([]string, error) {
	if err := l.Ready(ctx); err != nil {
		return nil, err
	}
	if nodes := l.Nodes(); !l.Clustered() || len(nodes) <= 1 {
		return slices.Sorted(maps.Keys(nodes)), nil
	}
	deadline := time.Now().Add(l.config.Outage)
	failure := l.Retry(ctx, deadline, func() *Failure { return l.await(ctx, deadline, l.refreshSlots(0)) })
	if failure != nil {
		return nil, failure.Err
	}
	return l.slots.last.Load().masters, nil
}

// NoteMasterError takes an error that came from the address that MasterOf gave for the key.
func (l *Link) NoteMasterError(key string, err error) {
	switch to := redirectionOf(err); {
	case !l.Clustered(), to.asking:
	case to.address != "":
		l.slots.owners.Load()[keys.Slot(key)].Store(l.slots.at(to.address))
	case Retryable(err): // A node that is down, loading or cut off does not say whose slot it is.
		l.masterFor(key).stale.Store(true)
	}
}

// refreshSlots loads a Cluster's slot map in the background, unless the last load is younger than maxAge. Then it returns nil.
func (l *Link) refreshSlots(maxAge time.Duration) *task.Flight {
	if !l.Clustered() || l.now()-l.slots.last.Load().ended < maxAge {
		return nil
	}
	return l.slots.refreshing.Start(l.Go, func() error { return l.loadSlots(l.session.Load().client) })
}

// loadSlots leaves the map as it is if no node lists the slots.
func (l *Link) loadSlots(client rueidis.Client) error {
	ctx, cancel := context.WithTimeout(l.life, refreshEvery)
	defer cancel()
	a := l.askNodes(ctx, client, "CLUSTER", "SLOTS")
	var load slotLoad
	if last := l.slots.last.Load(); last != nil && a.err != nil {
		load.masters = slices.Clone(last.masters) // Masters may be about to read them, after a load that succeeded.
	}
	if a.final {
		load.source = a.address
	}
	owners := l.slots.owners.Load()
	ranges, _ := a.reply.ToArray()
	for _, element := range ranges {
		if first, last, address := parseSlotRange(element, a.address); address != "" {
			m := l.slots.at(address)
			m.stale.Store(false)
			for slot := max(first, 0); slot <= min(last, keys.Slots-1); slot++ {
				owners[slot].Store(m)
			}
			load.masters = append(load.masters, address)
		}
	}
	slices.Sort(load.masters)
	load.masters, load.ended = slices.Compact(load.masters), l.now()
	l.slots.last.Store(&load)

	// The masters that have left the Cluster are forgotten.
	nodes := client.Nodes()
	l.slots.mu.Lock()
	defer l.slots.mu.Unlock()
	maps.DeleteFunc(l.slots.byAddress, func(address string, _ *master) bool {
		return a.err == nil && nodes[address] == nil && !slices.Contains(load.masters, address)
	})
	return a.err
}

// parseSlotRange reads an element of the reply to CLUSTER SLOTS from the node at source: {first, last, {host, port, ...}, replicas...}.
// The address is "" if the element is malformed.
func parseSlotRange(element rueidis.RedisMessage, source string) (first, last int64, address string) {
	fields, _ := element.ToArray()
	if len(fields) < 3 {
		return 0, 0, ""
	}
	first, _ = fields[0].AsInt64()
	last, _ = fields[1].AsInt64()
	if master, _ := fields[2].ToArray(); len(master) >= 2 {
		sourceHost, _, _ := net.SplitHostPort(source)
		host, _ := master[0].ToString() // No host means the one that was asked.
		port, _ := master[1].AsInt64()
		address = net.JoinHostPort(cmp.Or(host, sourceHost), strconv.FormatInt(port, 10))
	}
	return first, last, address
}
