package watchdog_test

import (
	"context"
	"fmt"
	"time"

	"github.com/leash/leash/watchdog"
)

func Example() {
	lost := make(chan string)
	dog := watchdog.New(
		func(_ context.Context, batch []watchdog.Renewal[string]) {
			for _, renewal := range batch {
				renewal.Gone() // ask the server, then call Confirm, Retry or Gone
			}
		},
		func(session string, why error) { lost <- fmt.Sprint(session, ": ", why) },
	)
	defer dog.Close()

	dog.Watch("session 7", time.Now(), watchdog.Terms{Length: time.Second})
	fmt.Println(<-lost)
	// Output: session 7: it was taken away
}
