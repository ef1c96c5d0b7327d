package main

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// startProfiles begins the profiles that cfg asks for, and stop writes them.
func startProfiles(cfg config) (stop func() error, err error) {
	var cpu, heap bytes.Buffer
	if cfg.allocProfile != "" {
		runtime.MemProfileRate = 16 << 10 // the default samples too little of a short run
	}
	if cfg.cpuProfile != "" {
		if err := pprof.StartCPUProfile(&cpu); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		if cfg.cpuProfile != "" {
			pprof.StopCPUProfile()
			err = os.WriteFile(cfg.cpuProfile, cpu.Bytes(), 0o644)
		}
		if cfg.allocProfile != "" {
			runtime.GC() // the profile is as of the last collection
			err = errors.Join(err, pprof.Lookup("allocs").WriteTo(&heap, 0))
			err = errors.Join(err, os.WriteFile(cfg.allocProfile, heap.Bytes(), 0o644))
		}
		return err
	}, nil
}
