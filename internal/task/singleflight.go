package task

import "sync"

// Singleflight is background work that concurrent callers share, and that goes on if they give up.
// The zero value is ready to use.
type Singleflight struct {
	mu      sync.Mutex
	current *Flight // current is nil unless the work is running.
}

// Flight is one run of a Singleflight's work.
type Flight struct {
	// Done is closed when the work has returned. Err is the work's error, and may be read only after that.
	Done chan struct{}
	Err  error
}

// Start returns the flight that is running. If there is none, it runs work as a new one on a goroutine that spawn starts.
// spawn is Group.Go, or has its contract. If it refuses the work, Start returns nil.
func (s *Singleflight) Start(spawn func(func()) bool, work func() error) *Flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		return s.current
	}
	flight := &Flight{Done: make(chan struct{})}
	started := spawn(func() {
		flight.Err = work()
		// The flight is forgotten before Done is closed, so a caller that has seen it end and calls Start again gets a new one.
		s.mu.Lock()
		s.current = nil
		s.mu.Unlock()
		close(flight.Done)
	})
	if started {
		s.current = flight
	}
	return s.current
}
