package link

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"sync/atomic"
	"time"
)

// redialEvery spares a server that stays read-only.
const redialEvery = time.Second

// generation is the set of sockets that were opened between two redials. Ending it closes them all.
type generation struct {
	ctx   context.Context
	end   context.CancelFunc
	began time.Time
}

func (l *Link) newGeneration(began time.Time) *generation {
	ctx, end := context.WithCancel(l.life)
	return &generation{ctx, end, began}
}

// redialIfReadOnly leaves a standalone server whose refusal shows that it has become a replica. Such a server
// leaves its connections open and answers their pings, while its DNS name or proxy has moved on to the new master.
func (l *Link) redialIfReadOnly(err error) {
	// Closing the socket under a call that must not run twice would turn its refusal into an unknown outcome.
	// That refusal leads here again, so the redial is only put off.
	if !RefusedWith(err, "READONLY") || !l.session.Load().standalone() || l.onceInFlight.Load() > 0 {
		return
	}
	// Of the callers that were refused together, the first redials. The others find a new generation, and leave it be.
	l.redialing.Lock()
	defer l.redialing.Unlock()
	if old := l.generation.Load(); time.Since(old.began) >= redialEvery {
		l.generation.Store(l.newGeneration(time.Now()))
		l.noteTrouble() // The next call has to dial.
		old.end()
	}
}

// dialShared is the session's dialer. Calls that wait for a dial can overrun their contexts, so a dial after connecting is trouble.
func (l *Link) dialShared(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if l.session.Load() != nil {
		l.noteTrouble()
	}
	return l.dial(ctx, address, dialer, config)
}

// dial opens a socket with the user's dialer, or as rueidis would. The socket belongs to the current generation,
// so Close never waits for a mute server.
func (l *Link) dial(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	var conn net.Conn
	var err error
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	switch o := &l.config.Options; {
	case l.life.Err() != nil:
		err = l.life.Err()
	case o.DialCtxFn != nil:
		conn, err = o.DialCtxFn(ctx, address, dialer, config)
	case o.DialFn != nil:
		conn, err = o.DialFn(address, dialer, config)
	case config != nil:
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
	default:
		conn, err = dialer.DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, unsentError{err}
	}
	disown := context.AfterFunc(l.generation.Load().ctx, func() { _ = conn.Close() })
	return linkConn{Conn: conn, disown: disown, roundTrips: &l.roundTrips}, nil
}

// linkConn is a socket of the Link's. Its generation closes it, unless it is closed before.
type linkConn struct {
	net.Conn
	disown     func() bool
	roundTrips *atomic.Int32
}

func (c linkConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// Write yields first, while many round trips are under way. Otherwise each caller that a reply wakes
// would wake rueidis's writer by itself, and pay a system call for its one command.
func (c linkConn) Write(p []byte) (int, error) {
	if c.roundTrips.Load() >= busyCalls {
		runtime.Gosched()
	}
	return c.Conn.Write(p)
}
