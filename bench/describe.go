package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/leash/leash/internal/test/redistest"
)

var (
	peerModule = regexp.MustCompile(`/(redsync|redislock|go-redis|rueidis)(/v\d+)?$`)
	cpuModel   = regexp.MustCompile(`model name\s*: (.+)`)
)

// describe says what the figures were measured on, and with what.
func (r *rig) describe(out io.Writer) {
	machine := runtime.GOOS + "/" + runtime.GOARCH
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo") // absent outside Linux
	if match := cpuModel.FindSubmatch(cpuInfo); match != nil {
		machine += ", " + string(match[1])
	}
	fmt.Fprintf(out, "- Machine: %s, %d cores shared by clients and servers.\n", machine, runtime.NumCPU())
	fmt.Fprintf(out, "- Versions: %s.\n", strings.Join(r.versions(), ", "))
	fmt.Fprintf(out, "- Round trip of a PING: %s on loopback", r.roundTrip(loopback))
	if r.sites[delayed] != nil {
		fmt.Fprintf(out, ", %s with the added delay", r.roundTrip(delayed))
	}
	fmt.Fprintf(out, ".\n- Figures: median (least–greatest) of %d × %v; the rush runs once, and so do the held loads, with a lease of %v.\n",
		r.rounds, r.length, r.heldLease)
	fmt.Fprintf(out, "- redsync and redislock retry every %v, unless the row says otherwise.\n", peerRetry)
	fmt.Fprintln(out, "- A wait counts up to the end of its run. Share is the worst-served client's part of an even share.")
	fmt.Fprintln(out, "- Commands, calls, CPU, bus messages and allocations are for one acquisition with its release, or one ID."+
		" The first two leave out the sale's GET and SET.")
}

func (r *rig) versions() []string {
	server := info(r.site(loopback).servers[0], "server")
	versions := []string{
		cmp.Or(server["server_name"], "Redis") + " " + cmp.Or(server["valkey_version"], server["redis_version"]),
		runtime.Version(),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if match := peerModule.FindStringSubmatch(dep.Path); match != nil {
				versions = append(versions, match[1]+" "+dep.Version)
			}
		}
	}
	if r.jvm != nil {
		versions = append(versions, "Redisson "+r.jvm.versions.Get("redisson")+" on Java "+r.jvm.versions.Get("java"))
	}
	return versions
}

func (r *rig) roundTrip(n network) string {
	node := redistest.Dial(r.tb, r.site(n).addr)
	times := make([]float64, 101)
	for i := range times {
		start := time.Now()
		node.Do("PING")
		times[i] = time.Since(start).Seconds()
	}
	return duration(quantile(times, 0.5))
}
