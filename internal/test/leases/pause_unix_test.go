//go:build unix

package leases

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

// On waking, the holder's question races its timers. Each kind is one more chance for the question to come first.
// A write that was already on its way cannot ask, so a store must be able to tell it by its token.
func TestStoppedHolderKnowsAtOnceThatItLost(t *testing.T) {
	EachLocker(t, func(f *Fixture, k Kind) {
		holder := f.SpawnHolder(k, LoadLease)
		Equal(f, Receive(f, holder.Lines), "held")
		requireAnswer := func(want string) (token int64) {
			f.Helper()
			f.OK(ErrorOf(fmt.Sscanf(Receive(f, holder.Lines), want+" %d", &token)))
			return token
		}

		fmt.Fprintln(holder.Input)
		requireAnswer("live")
		f.OK(holder.Signal(syscall.SIGSTOP))
		next := f.Rival(f.Client(), k, f.Key).Lock() // once the lease has run out
		fmt.Fprintln(holder.Input)
		f.OK(holder.Signal(syscall.SIGCONT))
		stale := requireAnswer("lost")
		token, _ := leash.Token(next.Context(), f.Key)
		Equal(f, stale > 0 && token > stale, k.Fenced)
		f.OK(holder.Input.Close())
		Equal(f, Receive(f, holder.Lines), "lost after success: true")
		f.OK(next.Unlock())
	})
}
