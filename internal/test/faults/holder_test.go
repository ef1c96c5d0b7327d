package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/leash/leash"
)

// The test binary runs holdAndWrite in place of the tests when this variable holds a server's URL.
const holderVariable = "LEASH_TEST_HOLDER"

// holdAndWrite prints its token for each line of input, as a holder sends it with each write.
// Like a write that is already on its way, it does not look at the context first.
func holdAndWrite(url string) {
	client, err := leash.Open(url, leash.WithLease(shortLease), leash.WithLogger(nil))
	if err != nil {
		panic(err)
	}
	err = client.GetLock("n", leash.Fenced()).Do(context.Background(), func(ctx context.Context) error {
		token, _ := leash.Token(ctx, "n")
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			fmt.Println(token)
		}
		return nil
	})
	fmt.Println("lost:", errors.Is(err, leash.ErrLostAfterSuccess))
}
