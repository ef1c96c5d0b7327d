package jobs

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
	"github.com/leash/leash/once"
)

func TestInvalid(t *testing.T) {
	t.Parallel()
	onEveryServer(t, map[string]func(*scene){
		"once": testBadOnce, "election": testBadElection, "foreign keys": testForeignKeys, "other kinds": testOtherKinds,
	})
}

func (s *scene) refusesOnce(o *once.Once) {
	s.Helper()
	s.gives(s.do(o, returning("ran")), "", leash.ErrInvalid)
	s.is(errorOf(o.Forget(s.ctx)), leash.ErrInvalid)
}

func (s *scene) refusesElection(e *election.Election) {
	s.Helper()
	s.is(e.Run(s.ctx, "a", resigning), leash.ErrInvalid)
	s.is(errorOf(e.Leader(s.ctx)), leash.ErrInvalid)
	var yielded []error
	for _, err := range e.Watch(s.ctx) {
		yielded = append(yielded, err)
	}
	if len(yielded) != 1 {
		s.Fatalf("Watch yielded %v", yielded)
	}
	s.is(yielded[0], leash.ErrInvalid)
}

func (s *scene) wantNoKeys() {
	s.Helper()
	if left := s.keysLeft(); len(left) > 0 {
		s.Fatalf("Redis has %q", left)
	}
}

var badNames = []string{"", strings.Repeat("x", 1025)}

func testBadOnce(s *scene) {
	c := s.client()
	for _, bad := range badNames {
		s.refusesOnce(c.GetOnce(bad, time.Hour))
	}
	for _, keep := range []time.Duration{math.MinInt64, 0, 3*time.Second - 1, math.MaxInt64} {
		s.refusesOnce(c.GetOnce(name, keep))
	}
	for _, option := range []leash.LockOption{
		nil, leash.Fair(), leash.FixedLease(time.Hour), leash.RedissonTokens(), leash.Permits(1), leash.MaxWait(-1), leash.MaxHold(0),
	} {
		s.refusesOnce(job(c, option))
	}
	s.gives(s.do(job(c), nil), "", leash.ErrInvalid)
	s.wantNoKeys()
}

func testBadElection(s *scene) {
	c := s.client()
	for _, bad := range badNames {
		s.refusesElection(c.GetElection(bad))
		s.is(c.GetElection(name).Run(s.ctx, bad, resigning), leash.ErrInvalid)
	}
	for _, option := range []leash.LockOption{nil, leash.MaxWait(time.Second), leash.MaxHold(time.Hour), leash.Fair(), leash.RecheckEvery(-1)} {
		s.refusesElection(c.GetElection(name, option))
	}
	s.is(c.GetElection(name).Run(s.ctx, "a", nil), leash.ErrInvalid)
	s.wantNoKeys()
}

func testForeignKeys(s *scene) {
	c := s.client()
	for _, key := range []struct{ write, read []string }{
		{[]string{"SET", s.key, "1"}, []string{"MGET", s.key}},
		{[]string{"RPUSH", s.key, "a"}, []string{"LRANGE", s.key, "0", "-1"}},
		{[]string{"HSET", s.key, "size", "3"}, []string{"HVALS", s.key}},
		// An application's own records, which never expire.
		{[]string{"HSET", s.key, "kind", "once", "size", "XL"}, []string{"HMGET", s.key, "kind", "size"}},
		{[]string{"HSET", s.key, "kind", "election", "term", "2028"}, []string{"HMGET", s.key, "kind", "term"}},
	} {
		s.Log(key.write)
		s.redis.Do(key.write...)
		before := s.redis.Strings(key.read...)
		s.refusesOnce(job(c))
		s.refusesElection(c.GetElection(name))
		if !slices.Equal(s.redis.Strings(key.read...), before) || s.redis.Int("PTTL", s.key) != -1 {
			s.Error("the key was changed")
		}
		s.redis.Do("DEL", s.key)
		s.wantNoKeys()
	}
}

func testOtherKinds(s *scene) {
	home, away := s.client(), s.client()
	locks := func(c *leash.Client) []leash.Locker {
		both := c.GetReadWriteLock(name)
		return []leash.Locker{c.GetLock(name), c.GetMutex(name), c.GetSemaphore(name, 2), both.ReadLock(), both.WriteLock()}
	}
	for _, lock := range locks(home) {
		hold, err := lock.Lock(s.ctx)
		s.is(err, nil)
		for _, c := range []*leash.Client{home, away} {
			s.refusesOnce(job(c))
			s.refusesElection(c.GetElection(name))
		}
		s.is(hold.Unlock(), nil)
	}

	refusesOthers := func(otherJob func(*leash.Client)) {
		s.Helper()
		for _, c := range []*leash.Client{home, away} {
			for _, lock := range locks(c) {
				s.is(errorOf(lock.Lock(s.ctx)), leash.ErrInvalid)
			}
			s.is(errorOf(c.GetLock(name).ForceUnlock(s.ctx)), leash.ErrInvalid)
			s.is(errorOf(c.GetRateLimiter(name, 1, time.Hour).Allow(s.ctx)), leash.ErrInvalid)
			otherJob(c)
		}
	}
	s.is(home.GetElection(name).Run(s.ctx, "a", func(ctx context.Context) error {
		refusesOthers(func(c *leash.Client) { s.refusesOnce(job(c)) })
		return ctx.Err()
	}), nil)
	noElection := func(c *leash.Client) { s.refusesElection(c.GetElection(name)) }
	_, finish := s.running(job(home))
	refusesOthers(noElection)
	s.gives(finish(returning("1")), "1", nil)
	refusesOthers(noElection)
	s.gives(s.do(job(away), failing), "1", nil)
}
