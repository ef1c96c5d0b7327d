package link

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	// A Link goes direct after so many calls that had it to themselves, with no slow or failed one between.
	warmUp = 64
	// directPatience bounds a cancellable direct call, which cannot notice that its context has ended.
	directPatience = 50 * time.Millisecond
	// A connection that was idle for longer is not trusted: nobody reads it, so it may have broken unnoticed.
	directIdle = time.Second
	// directBackOff spares a server that takes no new connection, as after a change of password.
	directBackOff = time.Minute
)

// direct is a second connection to a standalone server, on which a busy lone caller writes and reads for itself.
// That saves the two goroutine switches of the pipelined connection, which cost as much as a nearby Redis does.
type direct struct {
	allowed bool

	mu        sync.Mutex // held over a call; a caller that finds it taken uses the pipelined connection
	streak    int
	lastCall  time.Time
	refusedAt time.Time
	client    rueidis.Client
	socket    net.Conn
	era       *era // its end has closed the socket
}

// allowsDirect rules out what needs the shared client: WAIT, a master that moves, credentials that change,
// and a user's own dialer, whose connections may know no deadline.
func (c Config) allowsDirect() bool {
	o := c.Options
	return c.Replicas == 0 && !o.Standalone.EnableRedirect && o.AuthCredentialsFn == nil && o.OnInvalidations == nil &&
		o.DialCtxFn == nil && o.DialFn == nil
}

// mayGoDirect is false after a call was abandoned on the shared connection, which its clean-up must not overtake.
func (l *Link) mayGoDirect() bool {
	return l.direct.allowed && l.session.Load().lone() && !l.troubled()
}

// sendAlone sends a call that has the Link to itself, directly if the Link has been kept busy.
func (l *Link) sendAlone(ctx context.Context, deadline time.Time, call Call) (Reply, <-chan struct{}, error) {
	d := &l.direct
	now := time.Now()
	if deadline.Sub(now) < directPatience || !d.mu.TryLock() {
		return l.sendPipelined(ctx, deadline, call)
	}
	defer d.mu.Unlock()
	if now.Sub(d.lastCall) > directIdle || d.client != nil && d.era.ctx.Err() != nil {
		d.drop()
	}
	d.lastCall = now
	if d.client == nil {
		reply, settled, err := l.sendPipelined(ctx, deadline, call)
		if d.streak++; err != nil || time.Since(now) > directPatience/5 || now.Sub(d.refusedAt) < directBackOff {
			d.streak = 0
		} else if d.streak == warmUp {
			l.Go(l.keepDirect)
		}
		return reply, settled, err
	}

	// A release cannot be cancelled, and must not give up early: a repeated one cannot tell that the lock was lost.
	if ctx.Done() != nil {
		deadline = now.Add(directPatience)
	}
	sent := now.Sub(l.born)
	l.anyServer.asked(sent)
	reply, err := send(deadlineOnly{context.Background(), deadline}, d.client, call)
	l.anyServer.ended(sent, l.now(), err)
	if err == nil {
		return reply, nil, nil
	}
	if _, refused := rueidis.IsRedisErr(err); refused {
		return Reply{}, nil, err
	}
	// The call may still be on its way, and nothing on the other connection must overtake it.
	// It has run once its reply starts to arrive.
	socket, settled := d.socket, make(chan struct{})
	d.socket = nil
	d.drop()
	if !l.Go(func() {
		_ = socket.SetReadDeadline(now.Add(l.config.Options.ConnWriteTimeout))
		l.anyServer.asked(sent)
		_, err := socket.Read(make([]byte, 1))
		l.anyServer.ended(sent, l.now(), err)
		_ = socket.Close()
		close(settled)
	}) {
		close(settled)
	}
	return Reply{}, settled, err
}

// keepDirect opens the connection, and closes it once it is idle.
func (l *Link) keepDirect() {
	client := l.connectDirect()
	for client != nil {
		select {
		case <-time.After(directIdle):
			if !l.direct.keepIfBusy(client) {
				return
			}
		case <-l.life.Done():
			return
		}
	}
}

func (d *direct) keepIfBusy(client rueidis.Client) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client == client && time.Since(d.lastCall) > directIdle {
		d.drop()
	}
	return d.client == client
}

// connectDirect returns nil if it fails.
func (l *Link) connectDirect() rueidis.Client {
	var socket net.Conn
	var connected atomic.Bool
	o, era := l.options(), l.era.Load()
	o.ForceSingleClient, o.AlwaysPipelining = true, false
	o.RingScaleEachConn = 1 // it never pipelines
	o.Dialer.KeepAlive = -1 // rueidis's pings would make it pipeline
	o.DialCtxFn = func(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (conn net.Conn, err error) {
		socket, err = l.dial(ctx, address, dialer, config)
		return keptOpen{socket, &connected}, err
	}
	client, err := rueidis.NewClient(o)
	connected.Store(true)

	d := &l.direct
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop()
	d.client, d.socket, d.era = client, socket, era
	if err != nil {
		d.drop()
		d.refusedAt = time.Now()
	}
	return d.client
}

func (d *direct) drop() {
	if d.socket != nil {
		_ = d.socket.Close()
	}
	if d.client != nil {
		d.client.Close()
	}
	d.client, d.socket, d.streak = nil, nil, 0
}

// keptOpen leaves it to the Link to close a socket that rueidis has given up on.
type keptOpen struct {
	net.Conn
	connected *atomic.Bool
}

func (c keptOpen) Close() error {
	if c.connected.Load() {
		return nil
	}
	return c.Conn.Close()
}

// SetDeadline spares the write, which cannot block as the last one was answered.
// A call that a pause kept from being written would never settle.
func (c keptOpen) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// deadlineOnly has a deadline for the socket, and no timer or channel.
type deadlineOnly struct {
	context.Context
	deadline time.Time
}

func (c deadlineOnly) Deadline() (time.Time, bool) { return c.deadline, true }
