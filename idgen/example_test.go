package idgen_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
)

// start stands in for a Redis server and leash.Open("redis://localhost:6379").
func start() (client *leash.Client, server *miniredis.Miniredis, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		panic(err)
	}
	client, err = leash.Open("redis://" + server.Addr())
	if err != nil {
		panic(err)
	}
	return client, server, func() { _ = client.Close(); server.Close() }
}

// The IDs of a new name are microseconds on Redis's clock, so a loss of data repeats none.
func ExampleGenerator() {
	client, server, stop := start()
	defer stop()
	ctx := context.Background()

	ids := client.GetIDGenerator("orders", idgen.Block(1))
	first, _ := ids.Next(ctx) // such as 1798216200000042
	server.FlushAll()
	second, err := ids.Next(ctx)
	fmt.Println(len(fmt.Sprint(first)), first < second, err)
	// Output: 16 true <nil>
}

// Start asks for small numbers, which are only as durable as the server.
func ExampleStart() {
	client, _, stop := start()
	defer stop()

	fmt.Println(client.GetIDGenerator("tickets", idgen.Start(1)).NextN(context.Background(), 3))
	// Output: [1 2 3] <nil>
}

// Each region has its own Redis, the same step and an offset of its own.
func ExampleStep() {
	client, _, stop := start()
	defer stop()

	ids := client.GetIDGenerator("orders", idgen.Start(1000), idgen.Step(10), idgen.Offset(3))
	fmt.Println(ids.NextN(context.Background(), 3))
	// Output: [1003 1013 1023] <nil>
}

func ExampleGenerator_AdvanceTo_afterDataLoss() {
	client, server, stop := start()
	defer stop()
	ctx := context.Background()

	ids := client.GetIDGenerator("orders", idgen.Start(1), idgen.Block(1))
	fmt.Println(ids.Next(ctx))

	server.FlushAll()
	if _, err := ids.Next(ctx); errors.Is(err, idgen.ErrRewound) {
		const highestInDatabase = 1
		fmt.Println("advance:", ids.AdvanceTo(ctx, highestInDatabase+1))
	}
	fmt.Println(ids.Next(ctx))
	// Output:
	// 1 <nil>
	// advance: <nil>
	// 2 <nil>
}

func ExampleGenerator_AdvanceTo_fromSpring() {
	client, server, stop := start()
	defer stop()
	ctx := context.Background()
	_ = server.Set("orders", "41") // the last ID that RedisAtomicLong handed out

	ids := client.GetIDGenerator("orders")
	fmt.Println("advance:", ids.AdvanceTo(ctx, 1))
	fmt.Println(ids.Next(ctx))
	// Output:
	// advance: <nil>
	// 42 <nil>
}

func ExampleOrderNumbers() {
	client, _, stop := start()
	defer stop()

	orders := client.GetOrderNumbers("orders", idgen.UTCOffset(8*time.Hour))
	first, _ := orders.Next(context.Background()) // such as 20261225163000-00042
	second, err := orders.Next(context.Background())
	fmt.Println(len(first), first < second, err)
	// Output: 20 true <nil>
}

func ExampleAtomicLong() {
	client, _, stop := start()
	defer stop()
	ctx := context.Background()

	visits := client.GetAtomicLong("visits")
	fmt.Println(visits.AddAndGet(ctx, 5))
	fmt.Println(visits.CompareAndSet(ctx, 5, 0))
	// Output:
	// 5 <nil>
	// true <nil>
}

// Serials start at 1 each day, on a counter of that day's own. They repeat if Redis loses data.
func ExampleAtomicLong_Expire_dailySerials() {
	client, server, stop := start()
	defer stop()

	serial := func(ctx context.Context, now time.Time) (string, error) {
		// One reading of the clock gives the name and the serial, so midnight cannot part them.
		day := now.UTC().Format("20060102")
		counter := client.GetAtomicLong("serials:" + day)
		n, err := counter.IncrementAndGet(ctx)
		if err != nil {
			return "", err
		}
		// Every call sets the TTL, as the first one's process may have died just here. It lasts well past
		// midnight, or a caller whose clock is late would start the day again.
		if _, err := counter.Expire(ctx, 48*time.Hour); err != nil {
			return "", err
		}
		return fmt.Sprintf("%s-%04d", day, n), nil
	}

	ctx, midnight := context.Background(), time.Date(2026, time.December, 26, 0, 0, 0, 0, time.UTC)
	fmt.Println(serial(ctx, midnight.Add(-time.Hour)))
	fmt.Println(serial(ctx, midnight))
	fmt.Println(serial(ctx, midnight.Add(-time.Second))) // a late clock
	server.FastForward(48 * time.Hour)
	fmt.Println("keys left:", len(server.Keys()))
	// Output:
	// 20261225-0001 <nil>
	// 20261226-0001 <nil>
	// 20261225-0002 <nil>
	// keys left: 0
}
