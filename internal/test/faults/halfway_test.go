package faults

import (
	"testing"

	"github.com/leash/leash/internal/test/redistest"
)

func TestAcquireThatFailsAfterItsFirstWriteLeavesNothing(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.restrict("&app:* -pexpire", s)
	f.outage(f.seat(f.client(), lockKind, "n").try())
	equal(f, s.Calls("hset") > 0, true)
	redistest.Eventually(t, "the clean-up", func() bool { return len(s.Keys()) == 0 })
}
