package leashtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/leashtest"
)

func TestLose(t *testing.T) {
	server := leashtest.NewServer(t)
	lock := server.Client(leash.WithKeyPrefix("app:")).GetLock("stock")
	hold, err := lock.Lock(t.Context())
	Equal(t, err, nil)
	server.Lose("stock")
	if cause := context.Cause(hold.Context()); !errors.Is(cause, leash.ErrLost) {
		t.Errorf("the cause is %v", cause)
	}
	Equal(t, ErrorOf(lock.TryLock(t.Context())), nil)
}

func TestSetDown(t *testing.T) {
	server := leashtest.NewServer(t)
	server.SetDown(true)
	_, err := server.Client(leash.WithOutageTimeout(100 * time.Millisecond)).GetLock("stock").Lock(t.Context())
	if !errors.Is(err, leash.ErrUnavailable) {
		t.Errorf("during the outage: %v", err)
	}
	time.AfterFunc(50*time.Millisecond, func() { server.SetDown(false) })
	Equal(t, ErrorOf(server.Client().GetLock("stock").Lock(t.Context())), nil)
}
