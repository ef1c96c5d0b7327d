package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"

	. "github.com/leash/leash/internal/test/harness"
)

// settle checks liveness once the faults have ended: every client can use everything.
func (r *round) settle() {
	var probes sync.WaitGroup
	for _, p := range r.processes {
		client := p.client()
		readWrite := client.GetReadWriteLock(readWriteName)
		for what, lock := range map[string]leash.Locker{
			"the locks":      client.GetMultiLock(reentrantNames),
			"the mutex":      client.GetMutex(mutexName),
			"the read lock":  readWrite.ReadLock(),
			"the write lock": readWrite.WriteLock(),
		} {
			probes.Go(func() {
				r.eventually(p.name+" taking "+what, func(ctx context.Context) error { return lock.Do(ctx, Nothing) })
			})
		}
		probes.Go(func() {
			r.eventually(p.name+" leading", func(ctx context.Context) error { return client.GetElection(officeName).Run(ctx, p.name, Nothing) })
		})
		probes.Go(func() { r.eventually(p.name+" renewing", func(ctx context.Context) error { return outlast(ctx, p) }) })
		probes.Go(func() {
			r.eventually(p.name+" drawing IDs", func(ctx context.Context) error { return r.drawAll(ctx, p) })
		})
	}
	for _, p := range r.fast {
		for name, lock := range map[string]leash.Locker{
			hotLockName: p.client().GetLock(hotLockName), hotMutexName: p.client().GetMutex(hotMutexName),
		} {
			probes.Go(func() {
				r.eventually(p.name+" taking the "+name, func(ctx context.Context) error { return lock.Do(ctx, Nothing) })
			})
		}
	}
	r.eventually("taking every permit", func(ctx context.Context) error {
		return takePermits(ctx, r.processes[r.number%processCount].client(), permits)
	})
	probes.Wait()
}

func (r *round) awaitEmpty() {
	r.eventually("emptying Redis", func(context.Context) error { return r.leftovers() })
}

// eventually allows for retries: a trap may still be armed, and a busy machine can lose any one lease.
func (r *round) eventually(what string, attempt func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for err := attempt(ctx); err != nil; err = attempt(ctx) {
		if !pause(ctx, pace) {
			r.record.complain(liveness, "%s failed for %v after the faults: %v", what, Patience, err)
			return
		}
	}
}

// outlast keeps a lock for longer than its first lease.
func outlast(ctx context.Context, p *process) error {
	return p.client().GetLock(p.name).Do(ctx, func(ctx context.Context) error {
		pause(ctx, lease+50*time.Millisecond)
		return context.Cause(ctx)
	})
}

func takePermits(ctx context.Context, client *leash.Client, count int) error {
	if count == 0 {
		return nil
	}
	return client.GetSemaphore(semaphoreName, permits).Do(ctx, func(ctx context.Context) error {
		return takePermits(ctx, client, count-1)
	})
}

func (r *round) drawAll(ctx context.Context, p *process) error {
	for _, s := range sequences {
		// The checker decides whether such a refusal had a cause.
		err := r.draw(ctx, p, s, 10)
		if err != nil && (s.clocked || !needsAdvance(err)) {
			return err
		}
	}
	return nil
}

// leftovers reports the keys and subscriptions that nobody uses. It deletes the round's counters and results, which are the user's.
func (r *round) leftovers() error {
	var left []string
	for _, node := range r.topology.masters() {
		for _, key := range node.Keys() {
			switch {
			case strings.Contains(key, idPrefix), strings.HasPrefix(key, latchPrefix):
				_, _ = node.Try("DEL", key) // or else after the next round
			case strings.HasPrefix(key, oncePrefix) && keepsResult(node, key):
				_, _ = node.Try("DEL", key)
			case !strings.HasPrefix(key, keys.Fence("", key, false)):
				left = append(left, key)
			}
		}
	}
	for _, node := range r.topology.nodes {
		left = append(left, slices.DeleteFunc(node.Strings("PUBSUB", "CHANNELS"), func(channel string) bool {
			return strings.HasPrefix(channel, keys.WakePrefix("")) || channel == "__sentinel__:hello"
		})...)
	}
	if len(left) > 0 {
		return fmt.Errorf("it still has %q", left)
	}
	return nil
}

func keepsResult(node *redistest.Node, key string) bool {
	reply, _ := node.Try("HEXISTS", key, "size") // a queue is no hash
	kept, _ := reply.AsBool()
	return kept
}
