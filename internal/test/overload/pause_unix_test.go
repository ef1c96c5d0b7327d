//go:build unix

package overload

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// On waking, the holder's question races its timers. Each kind is one more chance for the question to come first.
func TestStoppedHolderKnowsAtOnceThatItLost(t *testing.T) {
	sideBySide(t, kinds, func(f *fixture, k kind) {
		holder := exec.CommandContext(f.ctx, os.Args[0], k.name)
		holder.Env, holder.Stderr = append(os.Environ(), holderVariable+"="+f.url), os.Stderr
		in, inErr := holder.StdinPipe()
		out, outErr := holder.StdoutPipe()
		f.ok(errors.Join(inErr, outErr, holder.Start()))
		f.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })
		answers := bufio.NewScanner(out)
		requireAnswer := func(want string) {
			f.Helper()
			if answers.Scan(); answers.Text() != want {
				f.Fatalf("the holder's context is %q, want %q", answers.Text(), want)
			}
		}

		fmt.Fprintln(in)
		requireAnswer("live")
		f.ok(holder.Process.Signal(syscall.SIGSTOP))
		next := f.lock(k.rival(f.client(), "job")) // once the lease has run out
		fmt.Fprintln(in)
		f.ok(holder.Process.Signal(syscall.SIGCONT))
		requireAnswer("lost")
		f.ok(next.Unlock())
	})
}
