package leash_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
)

// The test binary plays a role as a separate process when this variable names one.
const roleVariable = "LEASH_TEST_ROLE"

// playRole takes the server's URL, a kind, a name, and an export string or "".
func playRole(role string, args []string) int {
	client, err := leash.Open(args[0], leash.WithLease(shortLease))
	if err != nil {
		panic(err)
	}
	ctx, err := client.Import(context.Background(), args[3])
	if err != nil {
		panic(err)
	}
	lock := client.GetReadWriteLock(args[2]).ReadLock()
	if args[1] != "read" {
		lock = kinds[args[1]].get(client, args[2])
	}
	switch role {
	case "sell":
		fmt.Println(sell(ctx, args[0], lock, args[2]+"-stock"))
	case "hold":
		if _, err := lock.Lock(ctx); err != nil {
			panic(err)
		}
		fmt.Println("held")
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed, or its parent dies
	}
	return 0
}

func sell(ctx context.Context, url string, lock leash.Locker, stock string) int64 {
	options := rueidis.MustParseURL(url)
	options.DisableCache, options.ForceSingleClient = true, len(options.InitAddress) == 1
	store, err := rueidis.NewClient(options)
	if err != nil {
		panic(err)
	}
	var sold atomic.Int64
	var buyers sync.WaitGroup
	for range 40 {
		buyers.Go(func() {
			err := lock.Do(ctx, func(ctx context.Context) error {
				left, err := store.Do(ctx, store.B().Get().Key(stock).Build()).AsInt64()
				if err != nil || left == 0 {
					return err
				}
				sold.Add(1)
				return store.Do(ctx, store.B().Set().Key(stock).Value(strconv.FormatInt(left-1, 10)).Build()).Error()
			})
			if err != nil {
				panic(err)
			}
		})
	}
	buyers.Wait()
	return sold.Load()
}

type process struct {
	*exec.Cmd
	said <-chan string
}

func (f *fixture) spawn(role, kind, exported string) process {
	f.Helper()
	cmd := exec.CommandContext(f.ctx, os.Args[0], f.url, kind, f.name, exported)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	f.ok(errors.Join(inErr, outErr, cmd.Start()))
	said := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(out).ReadString('\n')
		said <- strings.TrimSpace(line)
	}()
	p := process{cmd, said}
	f.Cleanup(p.kill)
	return p
}

func (p process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func TestSeparateProcesses(t *testing.T) {
	sales, takeovers := map[string]func(*fixture){}, map[string]func(*fixture){}
	for name, kind := range kinds {
		sales[name+"/sell exactly the stock"] = func(f *fixture) {
			stock := f.name + "-stock"
			f.nodeOf(stock).Do("SET", stock, "100")
			sold := 0
			for _, seller := range []process{f.spawn("sell", name, ""), f.spawn("sell", name, ""), f.spawn("sell", name, "")} {
				n, err := strconv.Atoi(receive(f, seller.said))
				f.ok(err)
				sold += n
			}
			equal(f, sold, 100)
			equal(f, f.nodeOf(stock).Text("GET", stock), "0")
		}
		takeovers[name+"/a waiter takes over from a killed holder"] = func(f *fixture) {
			holder := f.spawn("hold", name, "")
			equal(f, receive(f, holder.said), "held")
			waiting := begin(f.ctx, kind.get(f.client(), f.name))
			f.awaitQueue(1)
			holder.kill()
			killed := time.Now()
			f.granted(waiting)
			if waited := time.Since(killed); waited > shortLease+time.Second && !strings.Contains(f.Name(), "miniredis") {
				f.Fatalf("the waiter got in after %v", waited) // miniredis's clock falls behind on a busy machine
			}
		}
	}
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, takeovers)
		for name, test := range sales { // one by one, as they keep the cores busy
			t.Run(name, func(t *testing.T) { test(newFixture(t, s)) })
		}
	})
}
