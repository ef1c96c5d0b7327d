package leash

import (
	"time"

	"github.com/leash/leash/election"
	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/once"
)

// GetOnce returns the once of that name, whose result is kept for keep, which is 3 s at least.
// [MaxWait], [MaxWaiters], [MaxHold], [RecheckEvery] and [Fenced] fit.
func (c *Client) GetOnce(name string, keep time.Duration, opts ...LockOption) *once.Once {
	return (*once.Once)(engine.NewTarget(c.locks, name, append([]LockOption{engine.Keep(keep)}, opts...)))
}

// GetElection returns the election of that name. [RecheckEvery] fits.
func (c *Client) GetElection(name string, opts ...LockOption) *election.Election {
	return (*election.Election)(engine.NewTarget(c.locks, name, opts))
}
