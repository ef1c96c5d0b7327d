package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	"github.com/leash/leash/ratelimit"
)

// A geocoder allows 60 calls in any hour, from all our pods together. The burst comes on top of the rate, so they share the 60.
func Example_thirdPartyQuota() {
	server, err := miniredis.Run() // stands in for a Redis server
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client, err := leash.Open("redis://" + server.Addr())
	if err != nil {
		panic(err)
	}
	defer func() { _ = client.Close() }()

	quota := client.GetRateLimiter("geocoder", 58, time.Hour, ratelimit.Burst(2))
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for _, city := range []string{"Lima", "Oslo", "Pune"} {
		switch err := quota.Wait(ctx); {
		case errors.Is(err, leash.ErrNotAcquired):
			fmt.Println("no permit in time for", city)
		case err != nil:
			panic(err)
		default:
			fmt.Println("looking up", city)
		}
	}
	// Output:
	// looking up Lima
	// looking up Oslo
	// no permit in time for Pune
}
