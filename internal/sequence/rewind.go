package sequence

import (
	"fmt"
	"time"

	"github.com/leash/leash/internal/link"
)

// rewindError is the ErrRewound of a counted sequence that had reached height. A value of 0 means that the counter is gone.
type rewindError struct{ value, height position }

func (e rewindError) Unwrap() error { return ErrRewound }

func (e rewindError) Error() string {
	state := "is at " + e.value.String()
	if e.value == 0 {
		state = "is gone"
	}
	return fmt.Sprintf("%v: it %s, and had reached %d; call AdvanceTo with at least that, and more than every ID reserved so far",
		ErrRewound, state, e.height)
}

// record writes a rewind that was met on one stripe into all of them, so that no client draws from any, and returns
// the error for the caller. Every reservation that meets the rewind does so, which makes up for a write that fails here.
func (t trip) record(met int, rewind rewindError) *link.Failure {
	_ = t.eachStripe(0, func(stripe int) error {
		t := t
		if stripe != met {
			t.deadline = time.Now().Add(patience / 2) // its master may be down
		}
		_, _ = t.try(link.Call{
			Script: rewindScript, Keys: t.keys[stripe : stripe+1], WithSource: true,
			Args: []string{t.definitions[noFloor], t.definitions[clockFloor], rewind.height.String()},
		})
		return nil
	})
	if t.policy.mustExist && rewind.value == 0 {
		return final(fmt.Errorf("%w: %w", ErrMissing, rewind))
	}
	return final(rewind)
}
