//go:build unix

package faults

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// fencedStore refuses a write whose token is below one that it has seen.
type fencedStore struct{ highest int64 }

func (s *fencedStore) write(token int64) bool {
	s.highest = max(s.highest, token)
	return token == s.highest
}

func TestStoppedHoldersLateWriteIsRejected(t *testing.T) {
	t.Parallel()
	f, _ := standalone(t)
	holder := exec.CommandContext(f.ctx, os.Args[0])
	holder.Env, holder.Stderr = append(os.Environ(), holderVariable+"="+f.url), os.Stderr
	in, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	f.ok(errors.Join(inErr, outErr, holder.Start()))
	t.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })
	lines := bufio.NewReader(out)
	nextLine := func() string {
		line, err := lines.ReadString('\n')
		f.ok(err)
		return strings.TrimSpace(line)
	}
	holdersToken := func() int64 {
		fmt.Fprintln(in)
		token, err := strconv.ParseInt(nextLine(), 10, 64)
		f.ok(err)
		return token
	}

	var store fencedStore
	equal(f, store.write(holdersToken()), true)
	f.ok(holder.Process.Signal(syscall.SIGSTOP))
	equal(f, store.write(f.token(f.client(), "n")), true) // once the lease has run out
	next := f.seat(f.client(), lockKind, "n").lock()

	f.ok(holder.Process.Signal(syscall.SIGCONT))
	equal(f, store.write(holdersToken()), false)
	f.ok(in.Close())
	equal(f, nextLine(), "lost: true")
	f.ok(next.Unlock())
}
