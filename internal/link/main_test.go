package link

import (
	"context"
	"crypto/sha1" //nolint:gosec // Redis names scripts by it
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/redisurl"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// patience bounds a wait for something that must happen.
const patience = 30 * time.Second

// connected returns a Link that replaces no connection within a test.
func connected(t *testing.T, url string, replicas int) *Link {
	t.Helper()
	options, err := redisurl.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	l := New(Config{Options: options, Outage: patience, Silence: time.Hour, Replicas: replicas, ReplicaWait: patience})
	t.Cleanup(l.Close)
	if err := l.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	return l
}

// steadyCluster does not take a frozen node for a dead one.
func steadyCluster(t *testing.T, replicasEach int) *redistest.Cluster {
	return redistest.StartCluster(t, 2, replicasEach, "--cluster-node-timeout", "60000")
}

func lua(source string, keys ...string) Call {
	sha := fmt.Sprintf("%x", sha1.Sum([]byte(source))) //nolint:gosec // as above
	return Call{Script: &scripts.Script{Source: source, SHA: sha}, Keys: keys}
}

func increment(key string) Call { return Call{Args: []string{"INCR"}, Keys: []string{key}} }

func urgent(call Call) Call {
	call.Urgent = true
	return call
}

func mustRun(t *testing.T, l *Link, call Call) {
	t.Helper()
	if reply, failure := l.Try(t.Context(), time.Now().Add(patience), call); failure != nil || reply.Unacknowledged {
		t.Errorf("failure %+v, unacknowledged %v", failure, reply.Unacknowledged)
	}
}

// crowdOf makes so many calls at once, and returns when all are in the Link. wait returns the failures.
func crowdOf(ctx context.Context, t *testing.T, l *Link, size int, call func(i int) Call) (wait func() []*Failure) {
	t.Helper()
	var callers sync.WaitGroup
	var mu sync.Mutex
	var failures []*Failure
	before := int(l.inFlight.Load())
	for i := range size {
		callers.Go(func() {
			if _, failure := l.Try(ctx, time.Now().Add(2*patience), call(i)); failure != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, failure)
			}
		})
	}
	redistest.Eventually(t, "the crowd", func() bool { return int(l.inFlight.Load()) >= before+size })
	return func() []*Failure { callers.Wait(); return failures }
}

func countMayHaveRun(failures []*Failure) (count int) {
	for _, failure := range failures {
		if failure.MayHaveRun {
			count++
		}
	}
	return count
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
