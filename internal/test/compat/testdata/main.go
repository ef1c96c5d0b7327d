// Command peer serves package peer's requests on its standard input and output, until the input ends.
package main

import (
	"log"
	"os"

	"github.com/leash/leash/internal/test/compat/testdata/peer"
)

func main() {
	if err := peer.Serve(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
