package trouble

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

const began, ended = "Redis unavailable", "Redis available again"

func TestAnOutageIsLoggedAsItStartsAndEnds(t *testing.T) {
	const length = 17 * time.Second
	calls := map[string]func(context.Context, *leash.Client) error{
		"lock": func(ctx context.Context, c *leash.Client) error { return c.GetLock("n").Do(ctx, nothing) },
		"sequence": func(ctx context.Context, c *leash.Client) error {
			_, err := c.GetIDGenerator("ids", idgen.Block(1)).Next(ctx)
			return err
		},
	}
	for outage, setDown := range outages {
		for name, call := range calls {
			for _, connected := range []bool{true, false} {
				inVirtualTime(t, fmt.Sprintf("%s/%s/connected=%v", outage, name, connected), func(s *scene) {
					if connected {
						s.must(s.client.GetLock("renewed meanwhile").Lock(s.ctx))
					}
					setDown(s, true)
					for start := time.Now(); time.Since(start) < length; {
						if call(s.within(s.ctx, time.Second), s.client) == nil {
							s.Fatal("a call succeeded")
						}
					}
					s.logged(began)
					setDown(s, false)
					s.ok(call(s.ctx, s.client))
					pass(time.Minute)
					fields := s.logged(began, ended)
					s.between(fields[1]["outage"].(time.Duration), length-time.Second, length+5*time.Second)
					equal(s, fields[0]["address"], "memory:6379")
					equal(s, strings.Contains(fmt.Sprint(fields), password), false)
				})
			}
		}
		inVirtualTime(t, outage+"/renewals alone", func(s *scene) {
			hold := s.must(s.client.GetLock("n").Lock(s.ctx))
			setDown(s, true)
			pass(22 * time.Second)
			setDown(s, false)
			pass(lease)
			s.logged(began, ended)
			s.ok(hold.Unlock())
		})
	}
}

func TestWhatIsNoOutageIsNotLogged(t *testing.T) {
	for outage, setDown := range outages {
		inVirtualTime(t, "hiccups/"+outage, func(s *scene) {
			for range 3 {
				s.ok(s.client.Ping(s.ctx))
				setDown(s, true)
				time.AfterFunc(100*time.Millisecond, func() { setDown(s, false) })
				s.ok(s.client.GetLock("n").Do(s.ctx, nothing))
				pass(5 * time.Second)
			}
			s.logged()
		})
	}
	inVirtualTime(t, "contention", func(s *scene) {
		s.must(s.open().GetLock("n").Lock(s.ctx))
		for range 5 {
			s.is(s.client.GetLock("n").Do(s.within(s.ctx, time.Second), nothing), context.DeadlineExceeded)
		}
		s.logged()
	})
}

func TestARefusedRenewalIsStillLogged(t *testing.T) {
	inVirtualTime(t, "NOPERM", func(s *scene) {
		s.must(s.client.GetLock("n").Lock(s.ctx))
		s.redis.SetError("NOPERM this user may not")
		pass(lease/3 + time.Millisecond)
		s.logged("could not renew")
	})
}

func TestACandidateThatIsRefusedSaysSoOnce(t *testing.T) {
	inVirtualTime(t, "NOPERM", func(s *scene) {
		s.ok(s.client.Ping(s.ctx))
		s.redis.SetError("NOPERM this user may not")
		time.AfterFunc(time.Minute, func() { s.redis.SetError("") })
		s.ok(s.client.GetElection("n").Run(s.ctx, "me", nothing))
		equal(s, strings.Contains(fmt.Sprint(s.logged("cannot stand")), "NOPERM"), true)
	})
	inVirtualTime(t, "wrong password", func(s *scene) {
		s.redis.RequireAuth("another")
		s.is(s.client.GetElection("n").Run(s.within(s.ctx, time.Minute), "me", nothing), context.DeadlineExceeded)
		s.logged("cannot stand")
	})
	inVirtualTime(t, "but not of an outage", func(s *scene) {
		outages["refused"](s, true)
		s.is(s.client.GetElection("n").Run(s.within(s.ctx, time.Minute), "me", nothing), context.DeadlineExceeded)
		s.logged(began)
	})
}

func TestAStuckLoggerHoldsUpNeitherCallsNorClose(t *testing.T) {
	inVirtualTime(t, "loading", func(s *scene) {
		stuck := make(chan struct{})
		defer close(stuck)
		core, logs := observer.New(zap.WarnLevel)
		client := s.open(leash.WithLogger(zap.New(core, zap.Hooks(func(zapcore.Entry) error { <-stuck; return nil }))))
		outages["loading"](s, true)
		s.is(client.Ping(s.within(s.ctx, 3*time.Second)), context.DeadlineExceeded)
		outages["loading"](s, false)
		s.ok(client.Ping(s.ctx))
		start := time.Now()
		s.ok(client.Close())
		s.between(time.Since(start), 0, halfSecond)
		equal(s, logs.Len(), 1)
	})
}

func TestOnlyTheDeadMasterOfAClusterIsLogged(t *testing.T) {
	cluster := redistest.StartCluster(t, 3, 0)
	s, dead, healthy := onServer(t, cluster.URL()), cluster.MasterOf("n"), "other"
	for cluster.MasterOf(healthy) == dead {
		healthy += "'"
	}
	linesOf := func(snippet string) int {
		return s.logs.FilterMessageSnippet(snippet).FilterField(zap.String("address", dead.Addr)).Len()
	}
	await := func(snippet string) {
		redistest.Eventually(t, snippet, func() bool {
			_ = s.client.GetLock("n").Do(s.within(s.ctx, 300*time.Millisecond), nothing)
			s.ok(s.client.GetLock(healthy).Do(s.ctx, nothing))
			return linesOf(snippet) > 0
		})
	}
	s.ok(s.client.GetLock("n").Do(s.ctx, nothing))
	dead.Kill()
	await(began)
	equal(s, linesOf(ended), 0)
	dead.Restart()
	await(ended)
	s.logged(began, ended)
}
