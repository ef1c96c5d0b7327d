//go:build !version1

package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/leash/leash"
)

func init() {
	addVersion2Locks = func(c *leash.Client, locks map[string]doer) {
		locks["permits"] = c.GetSemaphore("n", 3, noWait, leash.Permits(2)).Do
		locks["once"] = func(ctx context.Context, work func(context.Context) error) error {
			_, err := c.GetOnce("n", time.Hour, noWait).Do(ctx, func(ctx context.Context) ([]byte, error) { return nil, work(ctx) })
			return err
		}
		locks["election"] = func(ctx context.Context, work func(context.Context) error) error {
			// A candidate waits for good, so one that has not won in a second counts as refused.
			ctx, cancel := context.WithCancel(ctx)
			limit := time.AfterFunc(time.Second, cancel)
			err := c.GetElection("n").Run(ctx, "id", func(ctx context.Context) error { limit.Stop(); return work(ctx) })
			if err == context.Canceled {
				return leash.ErrNotAcquired
			}
			return err
		}
	}
	addVersion2Values = func(c *leash.Client, values map[string]int64) {
		values["rate limiter"] = int64(100 - must(c.GetRateLimiter("rate", 100, 1000*time.Hour).Allow(ctx)).Remaining)
		for ran := false; !ran; values["once"]++ { // runs the first once that has no result yet
			must(c.GetOnce(fmt.Sprint("once", values["once"]), time.Hour).Do(ctx, func(context.Context) ([]byte, error) {
				ran = true
				return []byte("result"), nil
			}))
		}
	}
}
