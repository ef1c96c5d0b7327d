package leash

import "time"

// WithoutRechecks leaves a waiter nothing to wake it but a message or the holder's expiry.
func WithoutRechecks() Option {
	return func(s *settings) error {
		s.heartbeat = time.Hour
		return nil
	}
}
