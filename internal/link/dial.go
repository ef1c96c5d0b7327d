package link

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

type dialFunc = func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error)

func dialerOf(o rueidis.ClientOption) dialFunc {
	if o.DialCtxFn != nil {
		return o.DialCtxFn
	}
	older := o.DialFn
	return func(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		switch {
		case older != nil:
			return older(address, dialer, config)
		case config != nil:
			return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
		}
		return dialer.DialContext(ctx, "tcp", address)
	}
}

// redialEvery spares a server that stays read-only.
const redialEvery = time.Second

// era is the time between two redials. Its end closes the sockets that were opened in it.
type era struct {
	ctx   context.Context
	end   context.CancelFunc
	began time.Time
}

func (l *Link) newEra(began time.Time) *era {
	ctx, end := context.WithCancel(l.life)
	return &era{ctx, end, began}
}

// redial leaves a lone server that has become a replica. It would keep its connections and answer their pings,
// while its DNS name or proxy has moved on to the new master.
func (l *Link) redial() {
	if l.onceInFlight.Load() > 0 {
		return // its refusal would turn into an unknown outcome, and will bring us back here
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.era.Load(); time.Since(old.began) >= redialEvery {
		l.era.Store(l.newEra(time.Now()))
		l.noteTrouble() // the next caller dials
		old.end()
	}
}

// owning ties each socket to the Link's era, so that Close never waits for a mute server.
func (l *Link) owning(dial dialFunc) dialFunc {
	return func(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		if err := l.life.Err(); err != nil {
			return nil, unsentError{err}
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.life, cancel)()
		conn, err := dial(ctx, address, dialer, config)
		if err != nil {
			return nil, unsentError{err}
		}
		return ownedConn{Conn: conn, disown: context.AfterFunc(l.era.Load().ctx, func() { _ = conn.Close() })}, nil
	}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

func (l *Link) dialShared(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if l.session.Load() != nil {
		l.noteTrouble()
	}
	conn, err := l.dial(ctx, address, dialer, config)
	if err != nil {
		return nil, err
	}
	return gatheringConn{Conn: conn, inFlight: &l.inFlight}, nil
}

const worthGathering = 8

// gatheringConn yields before it writes, while many calls are in flight. Each caller that a reply wakes
// would otherwise wake rueidis's writer in turn, and pay a system call for its one command.
type gatheringConn struct {
	net.Conn
	inFlight *atomic.Int32
}

func (c gatheringConn) Write(p []byte) (int, error) {
	if c.inFlight.Load() >= worthGathering {
		runtime.Gosched()
	}
	return c.Conn.Write(p)
}
