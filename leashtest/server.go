// Package leashtest runs an embedded Redis for the tests of code that uses leash. It needs nothing but Go.
package leashtest

import (
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/embedded"
	"github.com/leash/leash/internal/engine"
)

// Server is a miniredis whose leases run in real time. Its methods are safe for concurrent use.
type Server struct {
	tb    testing.TB
	redis *embedded.Server

	mu      sync.Mutex
	clients []*leash.Client
}

// NewServer starts a Server, which stops when the test ends.
func NewServer(tb testing.TB) *Server {
	tb.Helper()
	redis, err := embedded.Start()
	if err != nil {
		tb.Fatalf("leashtest: %v", err)
	}
	tb.Cleanup(redis.Close)
	return &Server{tb: tb, redis: redis}
}

// URL returns what leash.Open takes to reach the Server.
func (s *Server) URL() string { return s.redis.URL() }

// Client returns a new client, which acts as a process of its own. It logs to the test, and is closed when the test ends.
func (s *Server) Client(opts ...leash.Option) *leash.Client {
	s.tb.Helper()
	log := leash.WithLogger(zaptest.NewLogger(s.tb, zaptest.Level(zap.WarnLevel)))
	client, err := leash.Open(s.URL(), append([]leash.Option{log}, opts...)...)
	if err != nil {
		s.tb.Fatalf("leashtest: %v", err)
	}
	s.tb.Cleanup(func() { _ = client.Close() })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, client)
	return client
}

// Lose takes away the lock of that name, as an expired lease or a failover would. The holds of
// clients from [Server.Client] end with ErrLost before it returns, whatever their key prefix.
// Other clients find out at their next renewal.
func (s *Server) Lose(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := time.Now()
	keys, targets := map[string]bool{name: true}, []*engine.Target{}
	for _, client := range s.clients {
		target := (*engine.Target)(client.GetLock(name))
		keys[target.Key()], targets = true, append(targets, target)
	}
	for key := range keys {
		s.redis.Del(key)
	}
	for _, target := range targets {
		target.NoteFreed(before)
	}
}

// SetDown starts or ends an outage, in which Redis refuses every command. Its data stays, and leases keep running.
func (s *Server) SetDown(down bool) {
	if down {
		s.redis.SetError("LOADING the server is down for this test")
	} else {
		s.redis.SetError("")
	}
}
