package main

import (
	"testing"

	"github.com/leash/leash/internal/test/redistest"
)

// diagnose checks the results of the named checks, and that whatever is not fine has its risk.
func (s site) diagnose(status int, want map[string]string, args ...string) {
	s.t.Helper()
	got := map[string]string{}
	for _, f := range decode[[]struct{ Check, Result, Risk string }](s.run(status, append(args, "doctor", "--json")...).hid("hunter2")) {
		if got[f.Check] = f.Result; (f.Result == "ok") != (f.Risk == "") {
			s.t.Errorf("%s is %s with the risk %q", f.Check, f.Result, f.Risk)
		}
	}
	for check, result := range want {
		if got[check] != result {
			s.t.Errorf("%s is %q, want %s", check, got[check], result)
		}
	}
}

func TestDoctorJudgesSettings(t *testing.T) {
	s := realSite(t, "--appendonly", "yes", "--appendfsync", "always")
	s.diagnose(0, map[string]string{
		"version": "ok", "eviction": "ok", "persistence": "ok", "replicas": "warn", "scripts": "ok", "channels": "ok", "redisson channels": "ok",
	})
	s.Do("CONFIG", "SET", "appendfsync", "everysec")
	s.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	s.diagnose(0, map[string]string{"eviction": "ok", "persistence": "warn"})
	s.Do("CONFIG", "SET", "appendonly", "no")
	s.Do("CONFIG", "SET", "maxmemory", "100mb")
	s.run(0, "doctor").printed(`^eviction +\S+ +warn +allkeys-lru$`, `^eviction: .*IDs then repeat`, `^persistence +\S+ +warn +none$`)
	if keys := s.Keys(); len(keys) > 0 {
		t.Errorf("the doctor left %q", keys)
	}
}

func TestDoctorJudgesRights(t *testing.T) {
	s := realSite(t, "--appendonly", "yes", "--appendfsync", "always")
	s.as("safe", "+@all", "-@dangerous", "~*").diagnose(0, map[string]string{
		"version": "ok", "eviction": "unknown", "persistence": "unknown", "replicas": "unknown", "scripts": "ok", "channels": "warn",
	})
	s.as("managed", "+@all", "-config", "~*").diagnose(0, map[string]string{"eviction": "ok", "persistence": "unknown"})
	s.as("scriptless", "+@all", "-@scripting", "~*", "&*").diagnose(1, map[string]string{"scripts": "fail", "channels": "ok"})
	s.as("timeless", "+@all", "-time", "~*").diagnose(1, map[string]string{"scripts": "fail"})
	confined := s.as("confined", "+@all", "~app:*", "&app:*")
	confined.diagnose(1, map[string]string{"scripts": "fail", "channels": "warn"})
	confined.diagnose(0, map[string]string{"scripts": "ok", "channels": "ok", "redisson channels": "warn"}, "--prefix", "app:")
}

func TestDoctorFailsAReplica(t *testing.T) {
	t.Parallel()
	s := site{t: t, url: redistest.Start(t).AddReplica().URL()}
	s.diagnose(1, map[string]string{"replicas": "fail", "scripts": "fail"}, "--timeout", "2")
}

func TestDoctorDoesNotGuess(t *testing.T) {
	embeddedSite(t).diagnose(0, map[string]string{"eviction": "unknown", "persistence": "unknown", "scripts": "ok"})
}
