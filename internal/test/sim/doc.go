// Package sim runs the real engine in virtual time, on a store in memory. docs/simulation.md describes it.
package sim
