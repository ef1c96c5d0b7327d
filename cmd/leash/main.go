// Command leash runs commands under a lock, inspects and frees locks, hands out IDs and checks a Redis.
// docs/cli.md is its manual.
package main

import (
	"os"

	"github.com/leash/leash/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
