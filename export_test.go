package leash

import (
	"time"

	"github.com/leash/leash/internal/backend"
)

// WithoutRechecks leaves a waiter nothing to wake it but a message or the holder's expiry.
func WithoutRechecks() Option {
	return func(s *settings) error {
		s.heartbeat = time.Hour
		return nil
	}
}

// WithBackend puts what wrap returns between the engine and the store.
func WithBackend(wrap func(store backend.Backend) backend.Backend) Option {
	return func(s *settings) error {
		s.wrapBackend = wrap
		return nil
	}
}
