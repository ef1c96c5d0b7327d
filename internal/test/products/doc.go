// Package products holds no code. Its tests run leash, through its public API, on what is not a stock Redis:
// on the product itself where it can be installed, and otherwise on an imitation. Each product has a file.
package products
