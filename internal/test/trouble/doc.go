// Package trouble tests how a client explains outages and mistakes, and how it stops.
package trouble
