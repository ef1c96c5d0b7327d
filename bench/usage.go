package main

import (
	"runtime"
	"slices"
	"strings"
)

// topLevel lists commands that no contender calls from a script.
var topLevel = []string{
	"eval", "evalsha", "eval_ro", "evalsha_ro", "script", "wait", "ping", "hello", "client", "cluster",
	"subscribe", "unsubscribe", "ssubscribe", "sunsubscribe", "psubscribe", "punsubscribe",
}

// usage holds running totals of what the servers and this process have spent.
type usage struct {
	calls       map[string]float64 // by command, whether a client or a script called it
	redisCPU    float64            // seconds
	busMessages float64            // sent between a Cluster's nodes, without their heartbeats
	mallocs     float64
}

// meter starts counting. The function that it returns gives the usage since.
func (s *site) meter() func() usage {
	before := s.serverUsage()
	before.mallocs = float64(memory().Mallocs)
	return func() usage {
		mallocs := float64(memory().Mallocs) // first, as reading INFO allocates
		u := s.serverUsage()
		u.mallocs = mallocs - before.mallocs
		u.redisCPU -= before.redisCPU
		u.busMessages -= before.busMessages
		for command, n := range before.calls {
			u.calls[command] -= n
		}
		if s.cluster != nil {
			u.calls["cluster"] -= float64(len(s.servers)) // the meter's own
		}
		return u
	}
}

func (s *site) serverUsage() usage {
	u := usage{calls: map[string]float64{}}
	for _, server := range s.servers {
		cpu := info(server, "cpu")
		u.redisCPU += number(cpu["used_cpu_sys"]) + number(cpu["used_cpu_user"])
		for field, stats := range info(server, "commandstats") {
			command, _, _ := strings.Cut(strings.TrimPrefix(field, "cmdstat_"), "|")
			calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
			u.calls[command] += number(calls)
		}
		if s.cluster != nil {
			bus := infoFields(server.Text("CLUSTER", "INFO"))
			u.busMessages += number(bus["cluster_stats_messages_sent"]) -
				number(bus["cluster_stats_messages_ping_sent"]) - number(bus["cluster_stats_messages_pong_sent"])
		}
	}
	delete(u.calls, "info") // the meter's own
	return u
}

// commands splits the calls into those that clients sent and those that scripts made. Redis counts
// them together, so direct must name the data commands that the contender sends outside scripts.
// MONITOR would tell them apart, but slows the run that it watches.
func (u usage) commands(direct []string) (byClients, byScripts float64) {
	for command, n := range u.calls {
		if slices.Contains(topLevel, command) || slices.Contains(direct, command) {
			byClients += n
		} else {
			byScripts += n
		}
	}
	return byClients, byScripts
}

func memory() runtime.MemStats {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats
}
