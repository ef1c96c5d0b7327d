package once_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
)

func connect() (client *leash.Client, done func()) {
	server, err := miniredis.Run() // stands in for a Redis server
	if err != nil {
		log.Fatal(err)
	}
	client, err = leash.Open("redis://" + server.Addr())
	if err != nil {
		log.Fatal(err)
	}
	return client, func() { client.Close(); server.Close() }
}

// Each request is cancelled just after the card is charged, and is then retried. Work that ends with its request
// fails to record the charge, so it runs again.
func Example_idempotentPayment() {
	client, done := connect()
	defer done()

	for _, order := range []string{"attached", "detached"} {
		charges := 0
		for range 2 {
			ctx, timeOut := context.WithCancel(context.Background())
			if order == "detached" {
				ctx = context.WithoutCancel(ctx)
			}
			payment := client.GetOnce("pay:"+order, 24*time.Hour, leash.MaxWait(5*time.Second), leash.MaxHold(time.Minute))
			payment.Do(ctx, func(ctx context.Context) ([]byte, error) {
				charges++
				timeOut()
				return nil, ctx.Err() // as a database would, when asked to record it
			})
			timeOut()
		}
		fmt.Println("charges when", order+":", charges)
	}
	// Output:
	// charges when attached: 2
	// charges when detached: 1
}

// One caller a minute renders the page, unless an edit drops it sooner.
func Example_cacheRebuild() {
	client, done := connect()
	defer done()
	ctx, page, version := context.Background(), client.GetOnce("front-page", time.Minute), 0
	serve := func() {
		body, err := page.Do(ctx, func(context.Context) ([]byte, error) {
			version++
			return fmt.Append(nil, "version ", version), nil
		})
		fmt.Println(string(body), err)
	}

	serve()
	serve()
	page.Forget(ctx)
	serve()
	// Output:
	// version 1 <nil>
	// version 1 <nil>
	// version 2 <nil>
}
