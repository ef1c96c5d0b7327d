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

// recordRewind writes a rewind that was met on one stripe into all of them, so that no client draws from any, and returns
// the error for the caller. Every reservation that meets the rewind does so, which makes up for a write that fails here.
//
// A record can arrive after another client's AdvanceTo has ended the rewind. The AdvanceTo wins, because rewind.lua
// leaves a counter alone that was advanced to the height, and so repeats no ID that this client knows of.
func (op operation) recordRewind(met int, rewind rewindError) *link.Failure {
	_ = op.eachStripe(0, func(stripe int) error {
		op := op
		if stripe != met {
			op.deadline = time.Now().Add(bestEffortTimeout) // its master may be down
		}
		_, _ = op.try(link.Call{
			Script: rewindScript, Keys: op.keys[stripe : stripe+1], WithSource: true,
			Args: []string{op.definitions[noFloor], op.definitions[clockFloor], rewind.height.String()},
		})
		return nil
	})
	if op.policy.mustExist && rewind.value == 0 {
		return permanent(fmt.Errorf("%w: %w", ErrMissing, rewind))
	}
	return permanent(rewind)
}
