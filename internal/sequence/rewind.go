package sequence

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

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

// recordTimeout bounds how long a master that is down delays ErrRewound. It leaves time to reconnect to one that is far away.
const recordTimeout = 2 * time.Second

// recordRewind does nothing unless the failure is a rewind. It writes that into every stripe, so that no client draws from any.
// Every reservation that meets the rewind does so, which makes up for a write that fails here.
//
// A record can arrive after another client's AdvanceTo has ended the rewind. The AdvanceTo wins, because rewind.lua
// leaves a counter alone that was advanced to the height, and so repeats no ID that this client knows of.
func (op operation) recordRewind(failure *link.Failure) {
	rewind, found := errors.AsType[rewindError](failure.AsError())
	if !found {
		return
	}
	// Recording can take seconds, in which no cached ID may be handed out.
	op.mu.Lock()
	op.dropCached()
	op.mu.Unlock()

	op.deadline = time.Now().Add(recordTimeout)
	err := op.eachStripe(0, func(stripe int) error {
		return op.retry(func() *link.Failure {
			_, failure := op.try(link.Call{
				Script: rewindScript, Keys: op.keys[stripe : stripe+1], WithSource: true,
				Args: []string{op.definitions[noFloor], op.definitions[clockFloor], rewind.height.String()},
			})
			return failure
		})
	})
	if err != nil && op.ctx.Err() == nil {
		op.pool.config.Log.Error("a sequence went back, and that could not be recorded: call AdvanceTo before this client stops",
			zap.String("name", op.name), zap.Stringer("height", rewind.height), zap.Error(err))
	}
}
