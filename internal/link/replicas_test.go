package link

import (
	"context"
	"strconv"
	"testing"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func replicated(key string) Call {
	call := lua("return redis.call('incr', KEYS[1])", key)
	call.Replicated = true
	return call
}

// withReplica runs test on a server and on a Cluster. The master is that of the lower slots.
func withReplica(t *testing.T, test func(t *testing.T, l *Link, master, replica *redistest.Server)) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		s := redistest.Start(t)
		test(t, connected(t, s.URL(), 1), s, s.AddReplica())
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := steadyCluster(t, 1)
		test(t, connected(t, c.URL(), 1), c.Servers[0], c.ReplicaOf(c.Servers[0]))
	})
}

func inOwnSlot(i int) Call { return replicated(keys.InSlot(strconv.Itoa(i), i)) }

func TestWaitingCallsShareAWAIT(t *testing.T) {
	withReplica(t, func(t *testing.T, l *Link, master, replica *redistest.Server) {
		const size = 2000
		master.Pause()
		crowd := crowdOf(t.Context(), t, l, size, inOwnSlot) // each meets NOSCRIPT, or a sibling has
		master.Resume()
		equal(t, "failures", len(crowd()), 0)
		equal(t, "keys on the replica", replica.Int("DBSIZE"), size)
		if waits := master.Calls("wait"); waits > size/4 {
			t.Errorf("%d WAITs for %d calls", waits, size)
		}
	})
}

func TestFullPoolLeavesRoomForUrgentCallsAndSubscribers(t *testing.T) {
	withReplica(t, func(t *testing.T, l *Link, master, replica *redistest.Server) {
		mustRun(t, l, inOwnSlot(0))
		replica.Pause()
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		const size = 3000
		crowd := crowdOf(ctx, t, l, size, func(i int) Call { return inOwnSlot(i + 1) })
		name := keys.InSlot("renewal", 0)
		renewal := crowdOf(t.Context(), t, l, 1, func(int) Call { return urgent(replicated(name)) })
		redistest.Eventually(t, "the urgent call", func() bool { return master.Int("EXISTS", name) == 1 })
		for range 2 {
			subscriber, _ := l.Nodes()[master.Addr].Dedicate()
			defer subscriber.Close()
		}

		leave()
		failures := crowd()
		replica.Resume()
		equal(t, "failed urgent calls", len(renewal()), 0)
		for _, failure := range failures {
			if failure.MayHaveRun {
				<-failure.Settled
			}
		}
		mustRun(t, l, inOwnSlot(0))
		sent := countMayHaveRun(failures)
		equal(t, "some calls were never sent", sent < size, true)
		equal(t, "calls that ran", int(master.Int("DBSIZE"))-2, sent)
	})
}
