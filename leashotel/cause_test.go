package leashotel_test

import (
	"context"
	"testing"

	"github.com/leash/leash"
)

func TestATimeoutHasItsCause(t *testing.T) {
	b := newBackend(t)
	observe := b.observer()
	for _, cause := range []error{nil, leash.ErrNotAcquired, leash.ErrUnavailable} {
		observe(t.Context(), leash.Event{Op: "acquire", Kind: "lock", Err: context.DeadlineExceeded, Cause: cause})
	}
	b.wantSeries(map[string]int64{
		"leash.lock.wait.duration kind=lock,outcome=timeout":                    1,
		"leash.lock.wait.duration cause=not_acquired,kind=lock,outcome=timeout": 1,
		"leash.lock.wait.duration cause=unavailable,kind=lock,outcome=timeout":  1,
	})
}
