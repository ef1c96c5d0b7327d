// Package servers tests that leash needs no option to work wherever Redis is spoken: over every way to connect, under a narrow ACL,
// and on what is not a stock Redis. It runs the product itself where that can be installed, and otherwise an imitation.
// Where leash cannot work, it must say why at once.
package servers
