// Package embedded runs a miniredis whose keys expire in real time.
package embedded

import (
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// tick is how late a key may expire. miniredis's own ClockTTL would scan every key on every access.
const tick = 5 * time.Millisecond

// Server is a miniredis on a loopback port.
type Server struct {
	*miniredis.Miniredis
	stop  chan struct{}
	clock sync.WaitGroup
}

// Start starts a Server.
func Start() (*Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	s := &Server{Miniredis: redis, stop: make(chan struct{})}
	s.clock.Go(s.runClock)
	return s, nil
}

// URL returns the server's address as a URL.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Close stops the server and its clock.
func (s *Server) Close() {
	close(s.stop)
	s.clock.Wait()
	s.Miniredis.Close()
}

// runClock takes the time that has passed off every TTL. A TTL set late in a tick is charged for all of it,
// which a lease's margin covers. It might not cover a stall, so the clock falls behind rather than leap.
func (s *Server) runClock() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		now := time.Now()
		s.FastForward(min(now.Sub(last), 2*tick))
		last = now
	}
}
