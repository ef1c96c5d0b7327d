// Package manual has only tests. They check that the Go blocks of README.md and docs/ compile,
// and that their links lead somewhere.
package manual
