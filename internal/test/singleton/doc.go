// Package singleton tests the kinds that run work in one process of many. A once runs until one run succeeds, and gives
// every caller that run's result. An election has at most one leader at a time, and its terms rise.
package singleton
