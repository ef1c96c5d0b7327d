package main

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestOnceIsShownAndFreedButNeverItsResult(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	client := s.Client(leash.WithLabel("web-1"))
	var runs sync.WaitGroup
	t.Cleanup(runs.Wait)
	begin := func(name string) (finish func()) {
		ctx, finish := context.WithCancel(t.Context())
		runs.Go(func() {
			_, _ = client.GetOnce(name, time.Hour).Do(ctx, func(context.Context) ([]byte, error) {
				<-ctx.Done()
				return []byte("hunter2"), nil
			})
		})
		s.Eventually("the run", func() bool { return s.Int("EXISTS", name) == 1 })
		return finish
	}
	finish := begin("job")
	s.run(0, "ls").printed(`^job +once +web-1 `)
	stale := s.start("unlock", "job").await("[y/N]")
	finish()
	runs.Wait()
	reads := s.Calls("hgetall", "hmget", "hvals", "hscan")
	stale.say("y").exits(0).printed("no longer held")
	s.run(0, "unlock", "job", "--yes").printed("result stays")
	s.run(0, "status", "job").printed(`^job +once \(result kept\) .*[0-9]s`).hid("hunter2")
	s.run(0, "status", "job", "--json").printed(`"kept": true`).hid("hunter2")
	s.run(0, "ls").hid("job")
	Equal(t, s.Calls("hgetall", "hmget", "hvals", "hscan"), reads) // the result was not read

	begin("stuck")
	s.run(0, "unlock", "stuck", "--yes").printed("Freed")
	EqualSlices(t, s.Keys(), "job")
}

func TestElectionIsShownAndItsWatchersHearOfAnUnlock(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	election := s.Client(leash.WithLabel("web-1"), leash.WithLease(time.Hour)).GetElection("boss", leash.RecheckEvery(time.Hour))
	var candidate sync.WaitGroup
	t.Cleanup(candidate.Wait)
	candidate.Go(func() {
		_ = election.Run(t.Context(), "a\x1b[2J", func(ctx context.Context) error { <-ctx.Done(); return nil })
	})
	s.Eventually("a leader", func() bool { return s.Int("EXISTS", "boss") == 1 })
	s.run(0, "ls").printed(`^boss +election +web-1 \(id "a\\x1b\[2J", term [1-9]\d*\)`).hid("\x1b")
	s.run(0, "status", "boss", "--json").printed(`"leader": "a\\u001b`, `"term": [1-9]`)

	var unlock *process
	published := s.Calls("publish")
	for leader, err := range election.Watch(s.Within(s.Ctx, Patience)) {
		s.OK(err)
		if leader.ID == "" && unlock != nil {
			unlock.exits(0).printed("Freed")
			if s.Calls("publish") == published {
				t.Error("the watchers were not told")
			}
			return
		}
		unlock = s.start("unlock", "boss", "--yes")
	}
	t.Error("the watcher did not hear of the vacancy")
}
