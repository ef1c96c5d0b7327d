package faults

import (
	"context"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/test/redistest"
)

var panicking = leash.WithObserver(func(_ context.Context, e leash.Event) { panic("on " + e.Op) })

func TestObserverThatPanicsIsLogged(t *testing.T) {
	forEveryKind(t, func(f *fixture, _ *redistest.Server, k kind) {
		logger, logs := recordLog()
		own := f.seat(f.client(panicking, logger), k, "n")
		hold, err := own.locker.Lock(own.ctx)
		f.ok(err)
		equal(f, logs.FilterMessageSnippet("observer panicked").Len() > 0, true)
		f.ok(hold.Unlock())
		f.rival(f.client(), k, "n").isFree()
	})
}

func TestObserverThatPanicsInTheBackgroundIsLogged(t *testing.T) {
	t.Parallel()
	f, _ := standalone(t)
	logger, logs := recordLog()
	c := f.client(logger, panicking, leash.WithLease(shortLease))
	f.ok(errorOf(c.GetIDGenerator("ids").Next(f.ctx)))
	hold := f.seat(c, lockKind, "n").lock()
	f.eventually("both panics", func() bool {
		seen := map[any]bool{}
		for _, entry := range logs.All() {
			seen[entry.ContextMap()["op"]] = true
		}
		return seen[event.Reserve] && seen[event.Renew]
	})
	f.ok(hold.Unlock())
}

func TestObserverStuckOnAReservationDoesNotHoldClose(t *testing.T) {
	t.Parallel()
	f, _ := standalone(t)
	stuck, free := make(chan struct{}, 1), make(chan struct{})
	defer close(free)
	c := f.client(leash.WithObserver(func(context.Context, leash.Event) { stuck <- struct{}{}; <-free }))
	start(func() error { return errorOf(c.GetIDGenerator("ids").Next(f.ctx)) })
	receive(f, stuck)
	f.ok(receive(f, start(c.Close)))
}
