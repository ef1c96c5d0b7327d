package leash_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/leash/leash"
)

func TestObserver(t *testing.T) {
	t.Parallel()
	f := newFixture(t, startMiniredis(t))
	events, renewals := make(chan string, 100), make(chan error, 100)
	var client *leash.Client
	client = f.client(leash.WithLease(shortLease), leash.WithKeyPrefix("app:"), leash.WithObserver(func(_ context.Context, e leash.Event) {
		_, _ = client.GetLock("other").ForceUnlock(f.ctx) // would deadlock under an internal lock
		if e.Op == "renew" {
			renewals <- e.Err
		} else {
			events <- fmt.Sprint(e.Op, " ", e.Kind, " ", e.Name, " ", e.Err != nil, " ", !e.Start.IsZero())
		}
	}))
	expect := func(want ...string) {
		t.Helper()
		for _, event := range want {
			equal(f, receive(f, events), event+" true")
		}
	}

	hold := f.lock(f.ctx, client.GetMutex("a"))
	f.refused(f.ctx, client.GetMutex("a"), leash.ErrNotAcquired)
	f.ok(receive(f, renewals))
	f.ok(hold.Unlock())
	expect("acquire mutex a false", "acquire mutex a true", "release mutex a false")

	hold = f.lock(f.ctx, client.GetMultiLock([]string{"b"}))
	f.redis().Do("DEL", "app:b")
	expect("acquire lock b false", "lost lock b true")
	f.is(hold.Unlock(), leash.ErrLost)

	f.lock(f.ctx, client.GetLock("c"))
	f.ok(client.Close())
	expect("acquire lock c false", "lost lock c true")
	equal(f, len(events), 0)
}
