package engine

import (
	"context"
	"time"

	"github.com/leash/leash/internal/link"
)

// Gate is something to wait for without holding it, such as a latch.
type Gate struct {
	// Kind must be Shared, and needs no scripts.
	Kind *Kind
	// Check asks Redis, and replies 0 if the gate is open.
	Check link.Call
	// Channels announce the opening.
	Channels []string
}

type gateSeeker struct {
	waiter
	gate Gate
}

// Await returns when the gate is open.
func (t *Target) Await(ctx context.Context, gate Gate) error {
	s := &gateSeeker{gate: gate}
	s.waiter = waiter{request: request{Target: t, kind: gate.Kind, start: time.Now()}, ctx: ctx}
	return s.await(s)
}

func (s *gateSeeker) ask(deadline time.Time) (*refusal, *link.Failure) {
	if s.escorted {
		return nil, nil // the leader saw it open after this waiter came
	}
	reply, failure := s.engine.link.Try(s.ctx, deadline, s.gate.Check)
	if failure != nil {
		return nil, failure
	}
	if closed, _ := reply.AsBool(); closed {
		return &refusal{retryIn: -1, channels: s.gate.Channels}, nil
	}
	return nil, nil
}

func (s *gateSeeker) abandon() <-chan struct{} { return nil }

// Resolve returns what a kind needs to run a script of its own, or what is wrong with the name.
func (t *Target) Resolve() (l *link.Link, name, key string, err error) {
	return t.engine.link, t.name, t.key, t.options.Err
}
