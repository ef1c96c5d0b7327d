// Bench measures leash beside its peers on real Redis servers that it starts, and prints Markdown.
//
//	go run . -java -chart chart.svg
//	go run . -loads '^solo$' -contenders leash -length 3s -cpuprofile cpu.out
//
// Within a load the contenders take turns, one run each in a round, so that a slow spell of the
// machine falls on all of them. Each run has new clients and new keys, and each race an untimed warm-up.
// The exit status is 1 if a run failed or broke exclusion.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"
)

type config struct {
	loads, contenders *regexp.Regexp
	length            time.Duration
	rounds            int
	heldLease         time.Duration
	java              bool
	javaWarmUp        time.Duration
	chart             string
	cpuProfile        string
	allocProfile      string
	list              bool
}

func main() {
	cfg, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	var owner janitor
	if err := run(&owner, cfg, os.Stdout, os.Stderr); err != nil {
		owner.Fatal(err)
	}
	owner.sweep()
}

// parseFlags explains any error on usage.
func parseFlags(args []string, usage io.Writer) (config, error) {
	cfg := config{loads: regexp.MustCompile(""), contenders: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.TextVar(cfg.loads, "loads", cfg.loads, "run the loads whose id matches this `regexp`")
	flags.TextVar(cfg.contenders, "contenders", cfg.contenders, "run the contenders whose name matches this `regexp`")
	flags.DurationVar(&cfg.length, "length", 500*time.Millisecond, "timed part of one run")
	flags.IntVar(&cfg.rounds, "rounds", 3, "runs of each contender in each load")
	flags.DurationVar(&cfg.heldLease, "held-lease", 9*time.Second, "lease in the held loads, which hold their locks for 4/3 of it")
	flags.BoolVar(&cfg.java, "java", false, "add Redisson; needs Java 17 and Maven")
	flags.DurationVar(&cfg.javaWarmUp, "java-warmup", 24*time.Second, "warm-up of the JVM; each load adds a sixteenth of it")
	flags.StringVar(&cfg.chart, "chart", "", "draw an SVG chart to this `file`")
	flags.StringVar(&cfg.cpuProfile, "cpuprofile", "", "write a CPU profile of all Go contenders to this `file`")
	flags.StringVar(&cfg.allocProfile, "memprofile", "", "write an allocation profile of all Go contenders to this `file`")
	flags.BoolVar(&cfg.list, "list", false, "list the loads and their contenders, and run nothing")
	err := flags.Parse(args)
	if err == nil && (flags.NArg() > 0 || cfg.rounds < 1 || min(cfg.length, cfg.heldLease, cfg.javaWarmUp) < 10*time.Millisecond) {
		err = errors.New("want flags only, at least one round, and durations of at least 10ms")
		fmt.Fprintln(usage, err)
	}
	return cfg, err
}
