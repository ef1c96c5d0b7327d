package main

import (
	"context"
	"errors"
	"sync"
	"time"
)

// patience is how long past the end of its run a caller may still wait.
const patience = 3 * time.Second

var errHung = errors.New("a caller hung, and ignored its context")

// crew runs count callers at once, and returns the first error. Each has a context of its own, as a
// request has, which ends on an error or when the callers overstay length. It has no deadline,
// because clients take other paths for one that has.
func crew(count int, length time.Duration, call func(ctx context.Context, caller int) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(length+patience, cancel).Stop()

	var callers sync.WaitGroup
	errs := make(chan error, count+1)
	for caller := range count {
		callers.Go(func() {
			own, stop := context.WithCancel(ctx)
			defer stop()
			if err := call(own, caller); err != nil {
				errs <- err
				cancel()
			}
		})
	}
	go func() {
		callers.Wait()
		close(errs)
	}()
	var first error
	for giveUp := time.After(length + 5*patience); ; {
		select {
		case err, more := <-errs:
			if !more {
				return first
			}
			if first == nil {
				first = err
			}
		case <-giveUp:
			return errors.Join(first, errHung)
		}
	}
}
