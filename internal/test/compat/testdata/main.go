package main

import "github.com/leash/leash/internal/test/compat/testdata/peer"

func main() { peer.Main() }
