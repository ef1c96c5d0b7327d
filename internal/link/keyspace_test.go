package link

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func probed(t *testing.T, l *Link) *Link {
	t.Helper()
	if failure := l.ProbeKeyspace(t.Context(), time.Now().Add(patience)); failure != nil {
		t.Fatal(failure.Err)
	}
	return l
}

func TestProbeIsLazyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	l := connected(t, s.URL(), 0)
	mustRun(t, l, Call{Args: []string{"PING"}})
	equal(t, "scripts before it is asked", s.Calls("eval"), 0)
	redistest.Eventually(t, "the evidence", l.OneKeyspace)
	probed(t, l)
	equal(t, "scripts", s.Calls("eval"), 2)
	equal(t, "keys", len(s.Keys()), 0)
	equal(t, "miniredis", probed(t, connected(t, miniredis.RunT(t).Addr(), 0)).OneKeyspace(), true)
}

func TestProbeUnderAnACL(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	s.Do(strings.Fields("ACL SETUSER app on >secret ~app:* +@all -@dangerous")...)
	for prefix, want := range map[string]bool{"app:": true, "other:": false} {
		l := connected(t, "redis://app:secret@"+s.Addr, 0)
		l.config.Prefix = prefix
		equal(t, prefix+" is one keyspace", probed(t, l).OneKeyspace(), want)
		equal(t, prefix+" is split", l.Split(), false)
	}
}

func TestFailedProbeIsNoVerdict(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--maxmemory", "1")
	l := connected(t, s.URL(), 0)
	failure := l.ProbeKeyspace(t.Context(), time.Now().Add(patience))
	equal(t, "it passes, and nothing ran", failure.Retryable && !failure.MayHaveRun, true)
	equal(t, "a verdict", l.OneKeyspace() || l.Split(), false)
	s.Do("CONFIG", "SET", "maxmemory", "0")
	redistest.Eventually(t, "the evidence", l.OneKeyspace)
}

func TestProbeSeesThroughRoutingByFirstKey(t *testing.T) {
	t.Parallel()
	e := redistest.StartEnvoy(t, 2)
	e.Use(1)
	l := probed(t, connected(t, e.URL(), 0))
	equal(t, "with one shard", l.OneKeyspace(), true)

	e.Use(2)
	equal(t, "with two", probed(t, connected(t, e.URL(), 0)).OneKeyspace(), false)
	l.keyspace.probeAt.Store(0) // its evidence has aged
	redistest.Eventually(t, "the next probe", func() bool { return !l.OneKeyspace() })
	equal(t, "keys", len(e.Shards[0].Keys())+len(e.Shards[1].Keys()), 0)
}

func TestCrossSlotEndsOneKeyspaceForGood(t *testing.T) {
	t.Parallel()
	e := redistest.StartEnterprise(t)
	l := probed(t, connected(t, e.URL(), 0))
	equal(t, "before", l.OneKeyspace(), true)
	e.Shard(keys.Slot)
	_, failure := l.Try(t.Context(), time.Now().Add(patience), lua("return 1", "a", "b"))
	equal(t, "refused unrun", failure.CrossSlot && !failure.MayHaveRun, true)
	e.Shard(func(string) int { return 0 })
	l.ForgetKeyspace()
	equal(t, "after", probed(t, l).OneKeyspace(), false)
}

func TestClusterRefusesTwoSlotsWithoutAPanic(t *testing.T) {
	t.Parallel()
	l := connected(t, steadyCluster(t, 0).URL(), 0)
	_, failure := l.Try(t.Context(), time.Now().Add(patience), lua("return 1", "a", "b"))
	equal(t, "CROSSSLOT", failure.CrossSlot, true)
	equal(t, "one keyspace", l.OneKeyspace(), false)
}
