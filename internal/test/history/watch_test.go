package history

import (
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash"
)

const poll = 10 * time.Millisecond

// watched is a hold, and what is known for certain of its context's life.
type watched struct {
	*leash.Hold
	round  *round
	want   request
	client string
	id     int64
	parent *watched
	called time.Duration
	claim  claim
	tokens []int64 // by name; nil if the hold ended before they were read
	seen   bool
}

// watch begins the record of a call that is about to be made.
func (r *round) watch(want request, client string, parent *watched) *watched {
	h := &watched{round: r, want: want, client: client, id: r.families.Add(1), parent: parent, called: r.record.now()}
	h.claim = claim{who: want.kind + " of " + client, family: h.id, shared: want.shared, permits: max(want.permits, 1), extra: want.extra}
	if parent != nil {
		h.claim.family = parent.claim.family
	}
	return h
}

// sample extends the hold's life to an instant before it was seen live, so a delay here can only shorten it.
// It asks the context alone, as guarded work does: another call might end a hold that is overdue.
func (h *watched) sample() bool {
	before := h.round.record.now()
	if h.Context().Err() != nil {
		return false
	}
	h.claim.live.to = before
	if !h.seen {
		h.seen, h.claim.live.from = true, before
		h.readTokens()
	}
	return h.tokens != nil
}

func (h *watched) readTokens() {
	tokens := make([]int64, len(h.want.names))
	for i, name := range h.want.names {
		tokens[i], _ = leash.Token(h.Context(), name)
	}
	if h.Context().Err() == nil {
		h.tokens = tokens
	}
}

// keep works under the hold for d, or until it ends.
func (h *watched) keep(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && h.sample(); {
		time.Sleep(min(poll, time.Until(end)))
	}
}

// release unlocks the hold, and records it.
func (h *watched) release() {
	h.sample()
	err := h.Unlock()
	r := h.round.record
	h.round.succeeded("unlock", err)
	if errors.Is(err, leash.ErrLost) && r.now() < h.called+h.want.sure {
		add(r, &r.losses, loss{wait{h.client, h.want, span{h.called, h.called}, true}, r.now(), err})
	}
	h.noteClaims()
}

func (h *watched) noteClaims() {
	if !h.seen {
		return
	}
	r := h.round.record
	for i, name := range h.want.names {
		c := h.claim
		c.resource = name
		switch {
		case h.tokens == nil:
		case h.parent != nil:
			if token := h.tokens[i]; token != h.parent.tokens[i] {
				r.complain(outcomes, "%s has token %d inside a hold with %d", c.who, token, h.parent.tokens[i])
			}
		case h.want.fenced:
			c.token = h.tokens[i]
			add(r, &r.draws, draw{"the tokens of " + name, c.who, c.token, span{h.called, c.live.from}, true, true})
		}
		add(r, &r.claims, c)
		if h.parent != nil {
			// Siblings take turns, as if the way into their parent were a lock of its own.
			c.resource, c.family = fmt.Sprintf("%s, %s in hold %d", name, h.want.way, h.parent.id), h.id
			add(r, &r.claims, c)
		}
	}
}
