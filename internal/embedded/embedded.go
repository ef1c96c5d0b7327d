// Package embedded runs a miniredis whose keys expire in real time.
package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash/internal/task"
)

// tick is how late a key may expire. miniredis's own ClockTTL would scan every key on every access.
const tick = 5 * time.Millisecond

// Server is a miniredis on a loopback port.
type Server struct {
	*miniredis.Miniredis
	stop  context.CancelFunc
	clock sync.WaitGroup
}

// Start starts a Server.
func Start() (*Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background()) //nolint:gosec // Close calls it
	s := &Server{Miniredis: redis, stop: stop}
	s.clock.Go(func() { s.runClock(life) })
	return s, nil
}

// URL returns the server's address as a URL.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Close stops the server and its clock.
func (s *Server) Close() {
	s.stop()
	s.clock.Wait()
	s.Miniredis.Close()
}

// runClock takes the time that has passed off every TTL. A TTL set late in a tick is charged for all of it,
// which a lease's margin covers. It might not cover a stall, so the clock falls behind rather than leap.
func (s *Server) runClock(life context.Context) {
	for last := time.Now(); task.Sleep(life, tick); {
		now := time.Now()
		s.FastForward(min(now.Sub(last), 2*tick))
		last = now
	}
}
