package redistest

import (
	"strings"
	"sync"
)

// ledger pairs the replies on a connection with their requests, so that a trap
// hits the right reply among pipelined ones and published messages.
type ledger struct {
	mu     sync.Mutex
	open   []debt // oldest first
	pubsub bool   // under RESP2, arrays may now be messages
}

// debt is a request that has not been answered in full.
type debt struct {
	command  string
	channels int // confirmations still to come, for the SUBSCRIBE family
	trap     *trap
}

func (g *ledger) expect(request frame, onReply *trap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pubsub = g.pubsub || isSubscription(request.word)
	g.open = append(g.open, debt{command: request.word, channels: request.size - 1, trap: onReply})
}

// settle returns the trap of the request that reply answers, if any.
func (g *ledger) settle(reply frame) *trap {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.open) == 0 {
		return nil
	}
	oldest := &g.open[0]
	event := reply.raw[0] == '>' || g.pubsub && (isSubscription(reply.word) || isMessage(reply.word))
	if event && reply.word != oldest.command {
		return nil
	}
	t := oldest.trap
	oldest.trap = nil
	oldest.channels--
	if !event || oldest.channels <= 0 {
		g.open = g.open[1:]
	}
	return t
}

func isSubscription(word string) bool { return strings.HasSuffix(word, "subscribe") }

func isMessage(word string) bool {
	return word == "message" || word == "pmessage" || word == "smessage"
}
