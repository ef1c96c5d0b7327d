// Package names tests that a name which holds something else is refused, and left whole: the application's own data,
// or another kind's. That any name of 1 to 1,024 bytes works is part of the conformance suite, in the root package.
package names
