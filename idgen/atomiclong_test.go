package idgen_test

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	"github.com/leash/leash/internal/test/redistest"
)

func TestAtomicLong(t *testing.T) {
	onEachServer(t, func(t *testing.T, url string, admin *redistest.Node) {
		long, ctx := open(t, url).GetAtomicLong("n"), t.Context()
		wantEqual(t, fmt.Sprint(long.Get(ctx)), "0 <nil>")
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1, 2)), "false <nil>")
		wantEqual(t, len(admin.Keys()), 0)
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 0, 2)), "true <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndIncrement(ctx)), "2 <nil>")
		wantEqual(t, fmt.Sprint(long.IncrementAndGet(ctx)), "4 <nil>")
		wantEqual(t, fmt.Sprint(long.AddAndGet(ctx, -10)), "-6 <nil>")
		wantEqual(t, fmt.Sprint(long.GetAndSet(ctx, 1<<53)), "-6 <nil>")
		wantEqual(t, fmt.Sprint(long.IncrementAndGet(ctx)), "9007199254740993 <nil>")
		wantEqual(t, fmt.Sprint(long.CompareAndSet(ctx, 1<<53, 0)), "false <nil>")

		for delta, edge := range map[int64]int64{1: math.MaxInt64, -1: math.MinInt64} {
			wantErr(t, long.Set(ctx, edge-delta), nil)
			wantEqual(t, fmt.Sprint(long.AddAndGet(ctx, delta)), fmt.Sprint(edge, nil))
			wantErr(t, errOf(long.AddAndGet(ctx, delta)), idgen.ErrOverflow)
			wantEqual(t, admin.Text("GET", "n"), fmt.Sprint(edge))
		}
	})
}

func TestAtomicLongWritesOnceButReadsAgain(t *testing.T) {
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	long, ctx := open(t, proxy.URL()).GetAtomicLong("n"), t.Context()
	for _, c := range []struct {
		command string
		write   func() error
		want    string
	}{
		{"INCRBY", func() error { return errOf(long.IncrementAndGet(ctx)) }, "11 <nil>"},
		{"EVALSHA", func() error { return long.Set(ctx, 20) }, "20 <nil>"},
		{"EVALSHA", func() error { return errOf(long.CompareAndSet(ctx, 10, 30)) }, "30 <nil>"},
		{"EVALSHA", func() error { return errOf(long.GetAndDelete(ctx)) }, "0 <nil>"},
		{"EVALSHA", func() error { return errOf(long.Expire(ctx, time.Hour)) }, "10 <nil>"},
	} {
		wantErr(t, errors.Join(long.Set(ctx, 10), c.write(), long.Set(ctx, 10)), nil) // loads the scripts
		sent := proxy.Count(c.command)
		proxy.DropReply(c.command)
		wantErr(t, c.write(), leash.ErrUnknownOutcome)
		wantEqual(t, sent(), 1)
		dropped := proxy.DropReply("GET")
		wantEqual(t, fmt.Sprint(long.Get(ctx)), c.want)
		<-dropped
	}
	wantTTL(t, server.Node, "n", time.Hour)

	// What comes before the write only reads.
	_, dropped := proxy.DropReply("GET"), proxy.DropReply("EXISTS")
	wantEqual(t, fmt.Sprint(long.GetAndDelete(ctx)), "10 <nil>")
	<-dropped
}

// Adding is a bare command, and the others are scripts: neither may come between the other's read and write.
func TestAtomicLongLosesNoIncrement(t *testing.T) {
	andOnKvrocks(t, func(t *testing.T, url string, _ *redistest.Node) {
		const rounds = 100
		ctx := t.Context()
		add := func(long *idgen.AtomicLong) (int64, error) { return 0, errOf(long.IncrementAndGet(ctx)) }
		take := func(long *idgen.AtomicLong) (int64, error) { return long.GetAndDelete(ctx) }
		reset := func(long *idgen.AtomicLong) (int64, error) { return long.GetAndSet(ctx, 0) }
		roles := []func(*idgen.AtomicLong) (int64, error){add, add, take, reset}
		var taken atomic.Int64
		failures := together(len(roles), func(i int) (failures []error) {
			long := open(t, url).GetAtomicLong("n")
			for range rounds {
				value, err := roles[i](long)
				taken.Add(value)
				failures = append(failures, err)
			}
			return failures
		})
		left, err := open(t, url).GetAtomicLong("n").Get(ctx)
		wantErr(t, errors.Join(append(failures, err)...), nil)
		wantEqual(t, taken.Load()+left, 2*rounds)
	})
}
