package cli

import (
	"context"
	"os/signal"
	"sync"

	"github.com/leash/leash/internal/cli/job"
)

// interruptible returns a context that ends when a signal asks leash to stop.
// Only a command that must tidy up in Redis needs one: the others simply die.
func interruptible(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := job.Listen()
	var listener sync.WaitGroup
	listener.Go(func() {
		select {
		case received := <-signals:
			cancel(endingError{job.EndedBy(received)})
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
		listener.Wait()
	}
}

// orInterruption prefers the signal to the error that it caused.
func orInterruption(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
