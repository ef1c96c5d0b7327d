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
	. "github.com/leash/leash/internal/test/harness"
)

func TestAtomicLong(t *testing.T) {
	onEachInTurn(t, func(f *Fixture) {
		long := f.Client().GetAtomicLong("n")
		Equal(f, fmt.Sprint(long.Get(f.Ctx)), "0 <nil>")
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1, 2)), "false <nil>")
		Equal(f, len(f.Redis().Keys()), 0)
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 0, 2)), "true <nil>")
		Equal(f, fmt.Sprint(long.GetAndIncrement(f.Ctx)), "2 <nil>")
		Equal(f, fmt.Sprint(long.IncrementAndGet(f.Ctx)), "4 <nil>")
		Equal(f, fmt.Sprint(long.AddAndGet(f.Ctx, -10)), "-6 <nil>")
		Equal(f, fmt.Sprint(long.GetAndSet(f.Ctx, 1<<53)), "-6 <nil>")
		Equal(f, fmt.Sprint(long.IncrementAndGet(f.Ctx)), "9007199254740993 <nil>")
		Equal(f, fmt.Sprint(long.CompareAndSet(f.Ctx, 1<<53, 0)), "false <nil>")

		for delta, edge := range map[int64]int64{1: math.MaxInt64, -1: math.MinInt64} {
			f.OK(long.Set(f.Ctx, edge-delta))
			Equal(f, fmt.Sprint(long.AddAndGet(f.Ctx, delta)), fmt.Sprint(edge, nil))
			f.Is(ErrorOf(long.AddAndGet(f.Ctx, delta)), idgen.ErrOverflow)
			Equal(f, f.Redis().Text("GET", "n"), fmt.Sprint(edge))
		}
	})
}

func TestAtomicLongWritesOnceButReadsAgain(t *testing.T) {
	f := Standalone.New(t)
	proxy := f.Proxy()
	long := f.Open(proxy.URL()).GetAtomicLong("n")
	for _, c := range []struct {
		command string
		write   func() error
		want    string
	}{
		{"INCRBY", func() error { return ErrorOf(long.IncrementAndGet(f.Ctx)) }, "11 <nil>"},
		{"EVALSHA", func() error { return long.Set(f.Ctx, 20) }, "20 <nil>"},
		{"EVALSHA", func() error { return ErrorOf(long.CompareAndSet(f.Ctx, 10, 30)) }, "30 <nil>"},
		{"EVALSHA", func() error { return ErrorOf(long.GetAndDelete(f.Ctx)) }, "0 <nil>"},
		{"EVALSHA", func() error { return ErrorOf(long.Expire(f.Ctx, time.Hour)) }, "10 <nil>"},
	} {
		f.OK(errors.Join(long.Set(f.Ctx, 10), c.write(), long.Set(f.Ctx, 10))) // loads the scripts
		sent := proxy.Count(c.command)
		proxy.DropReply(c.command)
		f.Is(c.write(), leash.ErrUnknownOutcome)
		Equal(f, sent(), 1)
		dropped := proxy.DropReply("GET")
		Equal(f, fmt.Sprint(long.Get(f.Ctx)), c.want)
		<-dropped
	}
	wantTTL(f, "n", time.Hour)

	// What comes before the write only reads.
	_, dropped := proxy.DropReply("GET"), proxy.DropReply("EXISTS")
	Equal(f, fmt.Sprint(long.GetAndDelete(f.Ctx)), "10 <nil>")
	<-dropped
}

// Adding is a bare command, and the others are scripts: neither may come between the other's read and write.
func TestAtomicLongLosesNoIncrement(t *testing.T) {
	OnEach(t, andKvrocks, func(f *Fixture) {
		const rounds = 100
		add := func(long *idgen.AtomicLong) (int64, error) { return 0, ErrorOf(long.IncrementAndGet(f.Ctx)) }
		take := func(long *idgen.AtomicLong) (int64, error) { return long.GetAndDelete(f.Ctx) }
		reset := func(long *idgen.AtomicLong) (int64, error) { return long.GetAndSet(f.Ctx, 0) }
		roles := []func(*idgen.AtomicLong) (int64, error){add, add, take, reset}
		var taken atomic.Int64
		failures := together(len(roles), func(i int) (failures []error) {
			long := f.Client().GetAtomicLong("n")
			for range rounds {
				value, err := roles[i](long)
				taken.Add(value)
				failures = append(failures, err)
			}
			return failures
		})
		left, err := f.Client().GetAtomicLong("n").Get(f.Ctx)
		f.OK(errors.Join(append(failures, err)...))
		Equal(f, taken.Load()+left, 2*rounds)
	})
}
