package overload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/leash/leash"
)

// The test binary runs holdAndReport in place of the tests when this variable holds a server's URL.
const holderVariable = "LEASH_TEST_HOLDER"

// holdAndReport takes a lock, and says for each line of input what its context is.
func holdAndReport(url, kindName string) {
	client, err := leash.Open(url, leash.WithLease(shortLease), leash.WithLogger(nil))
	if err != nil {
		panic(err)
	}
	k := kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == kindName })]
	hold, err := k.get(client, "job").Lock(context.Background())
	if err != nil {
		panic(err)
	}
	ctx := hold.Context()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		switch {
		case ctx.Err() == nil:
			fmt.Println("live")
		case errors.Is(context.Cause(ctx), leash.ErrLost):
			fmt.Println("lost")
		default:
			fmt.Println("ended by", context.Cause(ctx))
		}
	}
}
