package idgen_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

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
		write func() error
		want  string
	}{
		{func() error { return errOf(long.IncrementAndGet(ctx)) }, "11 <nil>"},
		{func() error { return long.Set(ctx, 20) }, "20 <nil>"},
		{func() error { return errOf(long.CompareAndSet(ctx, 10, 30)) }, "30 <nil>"},
	} {
		wantErr(t, errors.Join(c.write(), errOf(long.Get(ctx)), long.Set(ctx, 10)), nil) // loads the scripts
		sent := proxy.Count("EVALSHA")
		proxy.DropReply("EVALSHA")
		wantErr(t, c.write(), leash.ErrUnknownOutcome)
		wantEqual(t, sent(), 1)
		proxy.DropReply("EVALSHA")
		wantEqual(t, fmt.Sprint(long.Get(ctx)), c.want)
	}
}
