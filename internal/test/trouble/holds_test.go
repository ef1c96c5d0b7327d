package trouble

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestHolds(t *testing.T) {
	inVirtualTime(t, "lists live grants, oldest first", func(s *scene) {
		start := time.Now()
		list := func() (text string) {
			for _, h := range s.client.Holds() {
				text += fmt.Sprintf("%s %s ×%d at %v; ", h.Kind, h.Name, h.Count, h.Since.Sub(start))
			}
			return text
		}
		outer := s.must(s.client.GetLock("z").Lock(s.ctx))
		pass(time.Second)
		s.must(s.client.GetMutex("y", leash.FixedLease(5*time.Second)).Lock(s.ctx))
		pass(time.Second)
		multi := s.must(s.client.GetMultiLock([]string{"x", "z"}).Lock(outer.Context()))
		commands := s.redis.CommandCount()
		equal(s, list(), "lock z ×2 at 0s; mutex y ×1 at 1s; lock x ×1 at 2s; ")
		equal(s, s.redis.CommandCount(), commands)

		s.ok(multi.Unlock())
		pass(5 * time.Second)
		equal(s, list(), "lock z ×1 at 0s; ")
		s.ok(outer.Unlock())
		equal(s, list(), "")
	})
}

func TestAskedIsWhenTheWaitBegan(t *testing.T) {
	server := redistest.Start(t)
	s := onServer(t, server.URL())
	lock := s.client.GetLock("n")
	asked := func() time.Time {
		status, err := lock.Status(s.ctx)
		s.ok(err)
		return status.Holders[0].Asked
	}
	server.Do("HSET", "n", "0b7e5d0c-6a53-4a0e-9d0e-3c1f6d1b2a44:1", "1") // as Java holds it
	equal(s, asked().IsZero(), true)

	start, granted := time.Now(), make(chan error)
	go func() { _, err := lock.Lock(s.ctx); granted <- err }()
	redistest.Eventually(t, "a place in the queue", func() bool { return len(server.Keys()) > 1 })
	waited := time.Since(start)
	_, err := lock.ForceUnlock(s.ctx)
	s.ok(err)
	s.ok(<-granted)
	s.between(asked().Sub(start), -time.Millisecond, waited)
}

func TestAForgottenUnlock(t *testing.T) {
	inVirtualTime(t, "is logged once, and never released", func(s *scene) {
		request, finish := context.WithCancel(s.ctx)
		hold := s.must(s.client.GetLock("n").Lock(request))
		pass(3 * lease)
		finish()
		pass(lease - time.Second)
		s.logged()
		pass(lease)
		equal(s, s.logged("Unlock may be missing")[0]["name"], "n")
		pass(5 * lease)
		s.logged("Unlock may be missing")
		equal(s, len(s.client.Holds()), 1)
		s.ok(hold.Unlock())
	})
}

func TestALongWait(t *testing.T) {
	inVirtualTime(t, "says what it knows, and blames nobody", func(s *scene) {
		hold := s.must(s.client.GetLock("n").Lock(s.ctx))
		time.AfterFunc(9*time.Second, func() { _ = hold.Unlock() })
		s.ok(s.client.GetLock("n").Do(s.ctx, nothing))
		fields := s.logged("Its work may just be slow. Other causes are a missing Unlock, and a nested call")[0]
		equal(s, fields["name"], "n")
		s.between(fields["waited"].(time.Duration), 5*time.Second, 7*time.Second)
	})
}
