package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/leash/leash"
)

// acquire re-enters the lock if a leash run around this one holds it, and else competes for it.
func (r *runner) acquire(ctx context.Context) (*leash.Hold, error) {
	for _, exported := range r.inherited() {
		imported, err := r.client.Import(ctx, exported)
		if err != nil {
			return nil, fmt.Errorf("$%s: %w", holdsVariable, err)
		}
		// ErrLost means that the outer run has ended, or has this name on another server.
		if hold, err := r.lock(imported); !errors.Is(err, leash.ErrLost) {
			return hold, err
		}
	}
	return r.lock(ctx)
}

// lock tries once before it waits, so that it can say for whom.
func (r *runner) lock(ctx context.Context) (*leash.Hold, error) {
	var options []leash.LockOption
	if r.fenced {
		options = append(options, leash.Fenced())
	}
	start := time.Now()
	hold, err := r.client.GetLock(r.name, options...).TryLock(ctx)
	if !errors.Is(err, leash.ErrNotAcquired) {
		return hold, err
	}
	// A wait too short for one more round trip would pass for an outage.
	if wait := time.Duration(r.wait); !r.limited || wait > time.Since(start) {
		if r.limited {
			options = append(options, leash.MaxWait(wait))
		}
		note("waiting for %q, %s", r.name, r.obstacle(ctx))
		if hold, err = r.client.GetLock(r.name, options...).Lock(ctx); !errors.Is(err, leash.ErrNotAcquired) {
			return hold, err
		}
	}
	return nil, statusError{fmt.Errorf("did not get %q, %s", r.name, r.obstacle(ctx)), exitNotAcquired}
}

// obstacle says who is in the way. That is a courtesy, so it gets little time and never fails.
func (r *runner) obstacle(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, err := r.client.GetLock(r.name).Status(ctx)
	if err != nil || len(status.Holders) == 0 {
		return leash.ErrNotAcquired.Error()
	}
	var names []string
	for _, h := range status.Holders {
		names = append(names, ownerName(h.Owner))
	}
	return "held by " + strings.Join(names, " and ")
}
