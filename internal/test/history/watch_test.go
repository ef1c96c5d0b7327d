package history

import (
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash"
)

const (
	poll = 10 * time.Millisecond
	// graceSamples is how often this process must wake from a timer before the watchdog's counts as overdue.
	graceSamples = 50
)

// watched is a hold, and what is known for certain of its context's life.
type watched struct {
	*leash.Hold
	round  *round
	want   request
	id     int64
	parent *watched
	called time.Duration
	claim  claim
	tokens []int64 // by name
	seen   bool
}

// sample extends the hold's life to an instant before it was seen live, so a delay here can only shorten it.
//
// A starved watchdog may end a context late. That is the paused process, for which nothing is promised.
// Token compares the lease with the clock on this goroutine, and so ends such a context first.
func (h *watched) sample() bool {
	before := h.round.record.now()
	tokens := make([]int64, len(h.want.names))
	for i, name := range h.want.names {
		tokens[i], _ = leash.Token(h.Context(), name)
	}
	if h.Context().Err() != nil {
		return false
	}
	if !h.seen {
		h.seen, h.tokens, h.claim.live.from = true, tokens, before
	}
	h.claim.live.to = before
	return true
}

// keep works under the hold for d, or until it ends.
func (h *watched) keep(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && h.sample(); {
		time.Sleep(min(poll, time.Until(end)))
	}
}

// keepUnaided leaves it to the watchdog to end the context, and so discounts the latest samples.
func (h *watched) keepUnaided(d time.Duration) {
	var samples []time.Duration
	for range int(d/poll) + graceSamples {
		before := h.round.record.now()
		if h.Context().Err() != nil {
			return
		}
		if samples = append(samples, before); len(samples) > graceSamples {
			h.claim.live.to = samples[len(samples)-1-graceSamples]
		}
		time.Sleep(poll)
	}
}

// release unlocks the hold, and records it.
func (h *watched) release() {
	h.sample()
	err := h.Unlock()
	r := h.round.record
	h.round.succeeded("unlock", err)
	if errors.Is(err, leash.ErrLost) && r.now() < h.called+h.want.sure {
		r.suspect("%s, called at %v, was lost within its first lease: %v", h.claim.who, h.called, err)
	}
	if !h.seen {
		return
	}
	for i, name := range h.want.names {
		c, token := h.claim, h.tokens[i]
		c.resource = name
		switch {
		case h.parent != nil:
			if token != h.parent.tokens[i] {
				r.complain(outcomes, "%s has token %d inside a hold with %d", c.who, token, h.parent.tokens[i])
			}
		case h.want.fenced:
			c.token = token
			add(r, &r.draws, draw{"the tokens of " + name, c.who, token, span{h.called, c.live.from}, true, true})
		}
		add(r, &r.claims, c)
		if h.parent != nil {
			// Siblings take turns, as if the way into their parent were a lock of its own.
			c.resource, c.family = fmt.Sprintf("%s, %s in hold %d", name, h.want.way, h.parent.id), h.id
			add(r, &r.claims, c)
		}
	}
}
