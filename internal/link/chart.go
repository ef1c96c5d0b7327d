package link

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
)

// chartEvery bounds how often a Cluster is asked for its slots, and how long one asking takes.
const chartEvery = 2 * time.Second

// chart says which server has which slots of a Cluster, in order. It is drawn on connecting and after trouble,
// so it may be stale: it decides whose room a call takes and where to look first, never where a call runs.
type chart []slotRange

type slotRange struct {
	last   int
	server *server
}

// serverOf does no I/O.
func (l *Link) serverOf(key string) *server {
	if c := l.chart.Load(); c != nil && key != "" {
		i, _ := slices.BinarySearchFunc(*c, keys.Slot(key), func(r slotRange, slot int) int { return cmp.Compare(r.last, slot) })
		if i < len(*c) {
			return (*c)[i].server
		}
	}
	return l.anyServer
}

// rechart draws the chart again in the background, unless it is fresh.
func (l *Link) rechart() {
	if !l.Clustered() {
		return
	}
	if at, now := l.chartedAt.Load(), l.now(); now-time.Duration(at) > chartEvery && l.chartedAt.CompareAndSwap(at, int64(now)) {
		l.Go(func() { l.drawChart(l.Nodes()) })
	}
}

// drawChart keeps the old chart if no node answers.
func (l *Link) drawChart(nodes map[string]rueidis.Client) {
	ctx, cancel := context.WithTimeout(l.life, chartEvery)
	defer cancel()
	ranges, ok := askAround(ctx, l, nodes, func(_ string, node rueidis.Client) ([]rueidis.RedisMessage, bool) {
		// Ending this with ctx would fail the calls that share its dial.
		ranges, _ := node.Do(l.life, node.B().ClusterSlots().Build()).ToArray()
		return ranges, len(ranges) > 0
	})
	if !ok {
		return
	}
	servers := map[string]*server{}
	if old := l.chart.Load(); old != nil {
		for _, r := range *old {
			servers[r.server.address] = r.server
		}
	}
	var drawn chart
	for _, r := range ranges {
		if last, address, ok := parseRange(r); ok {
			if servers[address] == nil {
				servers[address] = newServer(address)
			}
			drawn = append(drawn, slotRange{last, servers[address]})
		}
	}
	slices.SortFunc(drawn, func(a, b slotRange) int { return cmp.Compare(a.last, b.last) })
	l.chart.Store(&drawn)
}

// parseRange reads an element of CLUSTER SLOTS: first slot, last slot, master, replicas.
func parseRange(r rueidis.RedisMessage) (last int, address string, ok bool) {
	fields, _ := r.ToArray()
	if len(fields) < 3 {
		return 0, "", false
	}
	master, _ := fields[2].ToArray()
	if len(master) < 2 {
		return 0, "", false
	}
	slot, _ := fields[1].AsInt64()
	host, _ := master[0].ToString()
	port, _ := master[1].AsInt64()
	return int(slot), net.JoinHostPort(host, strconv.FormatInt(port, 10)), true
}
