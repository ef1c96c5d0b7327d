//go:build unix

package trueerrors

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

const pausedMaxWait = time.Second

func init() { Roles["wait"] = waitForEachLine }

// waitForEachLine waits for a lock once for each line of input, and prints the error.
func waitForEachLine(args []string) error {
	client, err := leash.Open(args[0], leash.WithLogger(nil))
	if err != nil {
		return err
	}
	fmt.Println(client.Ping(context.Background()))
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(ErrorOf(KindNamed(args[1]).Get(client, args[2], leash.MaxWait(pausedMaxWait)).Lock(context.Background())))
	}
	return nil
}

// The reply is held back until the caller has given up. Otherwise its timer would race the reply when it wakes, and might lose.
func TestAPauseOfTheCallerIsNoOutage(t *testing.T) {
	for _, k := range []Kind{LockKind, KindNamed("multi")} {
		RetryIfLate(t, k.Name, func(t *testing.T) {
			f := Standalone.New(t)
			f.Rival(f.Client(), k, f.Key).Lock()
			proxy := f.Proxy()
			caller := Spawn(f, "wait", proxy.URL(), k.Name, f.Key)
			Equal(f, Receive(f, caller.Lines), "<nil>")
			held, _ := proxy.HoldReply(f.Key)
			start := time.Now()
			fmt.Fprintln(caller.Input)
			Receive(f, held)
			f.OK(caller.Signal(syscall.SIGSTOP))
			awake := time.Since(start)

			time.Sleep(pausedMaxWait + AWhile)
			start = time.Now()
			f.OK(caller.Signal(syscall.SIGCONT))
			paused := errors.New(Receive(f, caller.Lines))
			InTime(f, awake+time.Since(start) < 200*time.Millisecond, "the caller was awake for long enough to find Redis silent")
			f.Mentions(paused, leash.ErrNotAcquired.Error())

			fmt.Fprintln(caller.Input) // This time the caller sees the silence for itself.
			f.Mentions(errors.New(Receive(f, caller.Lines)), leash.ErrUnavailable.Error())
		})
	}
}
