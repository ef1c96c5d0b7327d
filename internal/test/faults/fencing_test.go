package faults

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leash/leash"
)

// token takes and releases a fenced lock.
func (f *fixture) token(c *leash.Client, name string) int64 {
	f.Helper()
	return f.tokenOf(f.seat(c, lockKind, name, leash.Fenced()), name)
}

func (f *fixture) tokenOf(s seat, name string) int64 {
	f.Helper()
	hold := s.lock()
	token, ok := leash.Token(hold.Context(), name)
	equal(f, ok, true)
	f.ok(hold.Unlock())
	return token
}

func TestTokensRiseAfterFlushAllAndRestart(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	for _, k := range []kind{lockKind, mutexKind, multiKind} {
		last := int64(0)
		for _, loseData := range []func(){func() {}, func() {}, func() { s.Do("FLUSHALL") }, s.Restart} {
			loseData()
			token := f.tokenOf(f.seat(f.client(), k, k.name, leash.Fenced()), k.name)
			if token <= last {
				t.Fatalf("%s: token %d came after %d", k.name, token, last)
			}
			last = token
		}
	}
}

func TestTokenFollowsTheHold(t *testing.T) {
	t.Parallel()
	f, _ := standalone(t)
	c := f.client()
	tokenIn := func(h *leash.Hold, name string) int64 {
		token, ok := leash.Token(h.Context(), name)
		equal(f, ok, token != 0)
		return token
	}
	equal(f, tokenIn(f.seat(c, lockKind, "plain").lock(), "plain"), 0)

	fenced := f.seat(c, lockKind, "n", leash.Fenced())
	outer := fenced.lock()
	token := tokenIn(outer, "n")
	equal(f, token > 0, true)
	equal(f, tokenIn(outer, "other"), 0)

	inner := fenced.under(outer.Context()).lock()
	equal(f, tokenIn(inner, "n"), token)
	f.ok(inner.Unlock())

	var err error
	f.exports["n"], err = leash.Export(outer.Context(), "n")
	f.ok(err)
	equal(f, f.tokenOf(f.seat(f.client(), importerKind, "n"), "n"), token)

	f.ok(outer.Unlock())
	equal(f, tokenIn(outer, "n"), 0)
}

func TestRedissonTokensCountInJavasKey(t *testing.T) {
	t.Parallel()
	test := func(f *fixture) {
		const counter = "redisson_lock_token:{n}"
		own := f.seat(f.client(), lockKind, "n", leash.RedissonTokens())
		equal(f, f.tokenOf(own, "n"), 1)
		equal(f, f.nodeOf(counter).Int("INCR", counter), 2) // Java takes its turn
		equal(f, f.tokenOf(own, "n"), 3)
		equal(f, f.nodeOf(counter).Int("TTL", counter), -1)
	}
	f, _ := standalone(t)
	test(f)
	f, _ = steadyCluster(t, 2, 0)
	test(f)
}

// It is not parallel, because it would starve the tests that keep short leases.
func TestFencedNamesLeaveNoKeyEach(t *testing.T) {
	f, s := standalone(t)
	c := f.client()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 200 {
		workers.Go(func() {
			for i := next.Add(1); i <= 100_000; i = next.Add(1) {
				if err := c.GetLock(strconv.FormatInt(i, 10), leash.Fenced()).Do(context.Background(), nothing); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	equal(f, s.Int("DBSIZE"), 1)
}

func nothing(context.Context) error { return nil }
