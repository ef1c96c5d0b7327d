// Package format has only tests. They pin what docs/format.md specifies, because later releases must run beside this one.
//
// Every expected name is written out, and none comes from the code under test. A test that fails here
// calls for a change to the code, not to the test.
package format
