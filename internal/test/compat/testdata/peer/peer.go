// Package peer is the program that the tests build from each version's own code.
package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

// doer runs work under a hold.
type doer func(ctx context.Context, work func(context.Context) error) error

var (
	ctx    = context.Background()
	noWait = leash.MaxWait(0)

	// version2.go replaces these, unless the build is of version 1.
	addVersion2Locks  = func(*leash.Client, map[string]doer) {}
	addVersion2Values = func(*leash.Client, map[string]int64) {}
)

// Main takes a URL, a key prefix and an action. For "create" and "use" it prints what use returns, as JSON.
// Any other action is a kind of lock: Main prints "refused", or prints "held" and keeps the lock until its input ends.
func Main() {
	c, action := must(leash.Open(os.Args[1], leash.WithKeyPrefix(os.Args[2]))), os.Args[3]
	defer c.Close()
	if action == "create" || action == "use" {
		check(json.NewEncoder(os.Stdout).Encode(use(c, action == "create")))
		return
	}
	locks := map[string]doer{
		"lock":            c.GetLock("n", noWait).Do,
		"fair":            c.GetLock("n", noWait, leash.Fair()).Do,
		"fenced":          c.GetLock("n", noWait, leash.Fenced()).Do,
		"redisson tokens": c.GetLock("n", noWait, leash.RedissonTokens()).Do,
		"multi":           c.GetMultiLock([]string{"m", "n"}, noWait).Do,
		"mutex":           c.GetMutex("n", noWait).Do,
		"read":            c.GetReadWriteLock("n", noWait).ReadLock().Do,
		"write":           c.GetReadWriteLock("n", noWait).WriteLock().Do,
		"semaphore":       c.GetSemaphore("n", 1, noWait).Do,
	}
	addVersion2Locks(c, locks)
	err := locks[action](ctx, func(context.Context) error {
		fmt.Println("held")
		_, err := io.ReadAll(os.Stdin)
		return err
	})
	if errors.Is(err, leash.ErrNotAcquired) {
		fmt.Println("refused")
		return
	}
	check(err)
}

// use moves everything that outlasts a client on by one step. What follows the clock gives a time,
// and its name starts with "clock". All else gives how many steps it has taken.
func use(c *leash.Client, create bool) map[string]int64 {
	next := func(name string, opts ...idgen.Option) int64 {
		if create {
			opts = append(opts, idgen.Start(1))
		}
		return must(c.GetIDGenerator(name, append(opts, idgen.Block(1))...).Next(ctx))
	}
	token := func(name string, fenced leash.LockOption) int64 {
		hold := must(c.GetLock(name, fenced).Lock(ctx))
		token, _ := leash.Token(hold.Context(), name)
		check(hold.Unlock())
		return token
	}
	latch, three := c.GetCountDownLatch("latch"), idgen.Stripes(3)
	must(latch.TrySetCount(ctx, 100))
	check(latch.CountDown(ctx))
	order := must(c.GetOrderNumbers("orders").Next(ctx))
	values := map[string]int64{
		"plain IDs":      next("plain"),
		"stepped IDs":    next("stepped", idgen.Step(10)) / 10,
		"striped IDs":    (next("striped", three) + next("striped", three) + next("striped", three) + 3) / 9,
		"atomic long":    must(c.GetAtomicLong("long").IncrementAndGet(ctx)),
		"latch":          100 - must(latch.Count(ctx)),
		"Redisson token": token("java", leash.RedissonTokens()),
		"clock token":    token("fenced", leash.Fenced()),
		"clock IDs":      next("clock", idgen.ClockFloor()),
		"clock orders":   must(strconv.ParseInt(strings.ReplaceAll(order, "-", ""), 10, 64)),
	}
	addVersion2Values(c, values)
	return values
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
