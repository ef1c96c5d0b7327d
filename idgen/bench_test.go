package idgen_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func open(b *testing.B, url string) *leash.Client {
	client, err := leash.Open(url, leash.WithLogger(nil))
	Equal(b, err, nil)
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func BenchmarkCached(b *testing.B) {
	client, ctx := open(b, redistest.Start(b).URL()), b.Context()
	b.Run("atomic.Add", func(b *testing.B) {
		var counter atomic.Int64
		for b.Loop() {
			counter.Add(1)
		}
	})
	b.Run("Next", func(b *testing.B) {
		ids := client.GetIDGenerator("n", counts)
		for b.Loop() {
			if _, err := ids.Next(ctx); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("GetIDGenerator.Next", func(b *testing.B) {
		for b.Loop() {
			if _, err := client.GetIDGenerator("m", counts, idgen.Step(10)).Next(ctx); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkSixtyFourCallers(b *testing.B) {
	server, ctx := redistest.Start(b), b.Context()
	bare, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr}, PipelineMultiplex: -1})
	Equal(b, err, nil)
	defer bare.Close()
	ids := open(b, server.URL()).GetIDGenerator("n", counts, idgen.Block(1))
	run := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			before := server.Calls("incr", "evalsha")
			defer func() { b.ReportMetric(float64(b.N)/float64(server.Calls("incr", "evalsha")-before), "IDs/command") }()
			b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := call(); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
	run("INCR", func() error { return bare.Do(ctx, bare.B().Incr().Key("bare").Build()).Error() })
	run("Block(1)", func() error { return ErrorOf(ids.Next(ctx)) })
}
