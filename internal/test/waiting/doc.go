// Package waiting tests that waiters neither poll nor miss a wake-up, and that none starves. Fair callers are served in order,
// and dead ones delay the rest by 3 s at most. A hand-off, by which a release passes the lock straight to the next waiter,
// must keep every other promise too.
package waiting
