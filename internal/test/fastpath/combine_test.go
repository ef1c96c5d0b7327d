package fastpath

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

func (k kind) combined() string { return scripts.Combine(k.script("acquire"), k.script("release")).SHA }

// watchBatches returns a client whose combined calls are shown to see before they reach the server.
func (s *scene) watchBatches(see func(keys []string), opts ...leash.Option) *leash.Client {
	combined := s.kind.combined()
	s.proxy.Retarget(redistest.Imitate(s, func(conn *redistest.Conn, command redistest.Command) []byte {
		if command.IsScript() && command[1] == combined {
			see(command.Keys())
		}
		return conn.Forward(s.redis.Addr, command)
	}).Addr)
	return s.open(s.proxy.URL(), opts...)
}

// crowd has 64 callers repeat a step until there is enough.
func (f *fixture) crowd(step func(caller int) error, enough func() bool) {
	f.Helper()
	var over atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer over.Store(true)
	for i := range 64 {
		callers.Go(func() {
			for !over.Load() {
				if err := step(i); err != nil {
					f.Errorf("caller %d: %v", i, err)
					return
				}
			}
		})
	}
	redistest.Eventually(f, "the crowd to have done enough", func() bool { return f.Failed() || enough() })
}

func (s *scene) cycle(c *leash.Client, caller int) error {
	return s.kind.get(c, fmt.Sprint("n", caller)).Do(s.ctx, nothing)
}

func TestStepsShareCalls(t *testing.T) {
	onEachKind(t, func(s *scene) {
		var shared atomic.Int64
		c := s.watchBatches(func(keys []string) { shared.Add(int64(len(keys)/2 - 1)) })
		s.crowd(func(i int) error { return s.cycle(c, i) }, func() bool { return shared.Load() > 200 })
		equal(s.fixture, len(s.redis.Strings("KEYS", "n*")), 0)
	})
}

func TestBatchWaitsForNoEarlierReply(t *testing.T) {
	onEachKind(t, func(s *scene) {
		c, batches := s.open(s.proxy.URL()), s.proxy.Count(s.kind.combined())
		s.crowd(func(i int) error { return s.cycle(c, i) }, func() bool { return batches() > 0 })
		var callers sync.WaitGroup
		defer callers.Wait()
		s.redis.Pause()
		defer s.redis.Resume()
		answered, next := batches(), 0
		redistest.Eventually(s, "three batches on their way at once", func() bool {
			caller := next
			next++
			callers.Go(func() { _ = s.cycle(c, caller) })
			return batches() >= answered+3
		})
	})
}

// exclusion fails a step that finds another holder inside.
type exclusion [16]atomic.Bool

func (inside *exclusion) try(f *fixture, k kind, c *leash.Client, n int) (held bool, _ error) {
	err := k.get(c, fmt.Sprint("n", n), leash.MaxWaiters(0)).Do(f.ctx, func(context.Context) error {
		if inside[n].Swap(true) {
			return errors.New("two holders")
		}
		time.Sleep(time.Millisecond)
		inside[n].Store(false)
		return nil
	})
	if errors.Is(err, leash.ErrNotAcquired) {
		return false, nil
	}
	return err == nil, err
}

func TestBatchNamesAKeyOnce(t *testing.T) {
	onEachKind(t, func(s *scene) {
		var shared atomic.Int64
		c := s.watchBatches(func(keys []string) {
			if len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys) {
				s.Errorf("a batch names %q", keys)
			}
			shared.Add(int64(len(keys)/2 - 1))
		})
		var inside exclusion
		s.crowd(func(i int) error {
			_, err := inside.try(s.fixture, s.kind, c, i/4)
			return err
		}, func() bool { return shared.Load() > 100 })
	})
}

// besideABadName requires that its callers alone fail, with that error, though they share calls with others.
func (s *scene) besideABadName(want error) {
	var mixed atomic.Int64
	c := s.watchBatches(func(keys []string) {
		if len(keys) > 2 && slices.Contains(keys, "bad") {
			mixed.Add(1)
		}
	})
	s.crowd(func(i int) error {
		if i%16 > 0 {
			return s.cycle(c, i)
		}
		if _, err := s.kind.get(c, "bad").TryLock(s.ctx); !errors.Is(err, want) {
			return errors.Join(errors.New("the bad name gave another outcome"), err)
		}
		return nil
	}, func() bool { return mixed.Load() >= 5 })
	equal(s.fixture, len(s.redis.Strings("KEYS", "n*")), 0)
}

func TestBadKeyFailsOnlyItsOwnCaller(t *testing.T) {
	onEachKind(t, func(s *scene) {
		s.redis.Do("RPUSH", "bad", "a list")
		s.besideABadName(leash.ErrInvalid)
	})
}

func TestBatchThatAnACLRefusesIsSentAgainSingly(t *testing.T) {
	onEachKind(t, func(s *scene) {
		s.redis.Do("ACL", "SETUSER", "default", "resetkeys", "~n*", "~leash:*")
		s.besideABadName(leash.ErrUnavailable)
	})
}

func TestCancelledStepIsCleanedUp(t *testing.T) {
	onEachKind(t, func(s *scene) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		var acquiring atomic.Bool
		left := make(chan struct{})
		c := s.watchBatches(func(keys []string) {
			if acquiring.Load() && slices.Contains(keys, name) {
				cancel()
				select {
				case <-left:
				case <-time.After(patience):
					s.Error("the caller stayed for its batch")
				}
			}
		}, leash.WithLease(time.Hour))
		s.crowd(func(i int) error {
			if i > 0 || ctx.Err() != nil {
				return s.cycle(c, i)
			}
			acquiring.Store(true)
			hold, err := s.kind.get(c, name).Lock(ctx)
			if acquiring.Store(false); err == nil {
				return hold.Unlock()
			}
			if close(left); errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}, func() bool { return ctx.Err() != nil })
		s.ok(s.cycle(c, 0)) // on the same connection, so the batch has run
		s.awaitHolders("")
	})
}

// With one shard at first, the proxy passes for one keyspace, and says nothing when that ends.
func TestNoTwoHoldersBehindAProxyThatRoutesByTheFirstKey(t *testing.T) {
	t.Parallel()
	for _, k := range kinds {
		for _, shardsAtFirst := range []int{2, 1} {
			t.Run(fmt.Sprint(k.name, shardsAtFirst), func(t *testing.T) {
				f, envoy := newFixture(t), redistest.StartEnvoy(t, 2)
				proxy := redistest.NewProxy(f, envoy.Addr)
				batches, clients := proxy.Count(k.combined()), []*leash.Client{f.open(proxy.URL()), f.open(proxy.URL())}
				for _, shards := range []int{shardsAtFirst, 2} {
					envoy.Use(shards)
					var inside exclusion
					var holds atomic.Int64
					f.crowd(func(i int) error {
						held, err := inside.try(f, k, clients[i%2], i/4)
						if held {
							holds.Add(1)
						}
						return err
					}, func() bool { return holds.Load() > 200 })
				}
				equal(f, batches(), 0)
			})
		}
	}
}
