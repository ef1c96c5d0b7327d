package link

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
)

// sendReplicated has the batcher send the request to its master, with a WAIT behind it on the same pooled connection.
//
// That connection has no order with the others. So a call that was sent runs to its end even if it is abandoned,
// and its clean-up waits until it has settled.
func (l *Link) sendReplicated(ctx context.Context, deadline time.Time, r *request) {
	address := r.redirected.address
	if address == "" {
		address = l.MasterOf(ctx, deadline, r.call.key())
	}
	l.sendInBatch(ctx, deadline, &l.slots.at(address).queuesFor(&r.call).replicated, r)
	if errors.Is(r.err, rueidis.ErrNoSlot) {
		// rueidis does not know that node yet. It learns of it when a command of its own is redirected there.
		l.sendShared(ctx, deadline, &request{call: Call{Args: []string{"EXISTS"}, Keys: r.call.Keys[:1], Urgent: r.call.Urgent}})
	}
}

// exchangeReplicated is exchange on a pooled connection to the address. It goes on even if all the callers leave.
func (l *Link) exchangeReplicated(address string, requests []*request) {
	node := l.Nodes()[address]
	if node == nil {
		failAll(requests, rueidis.ErrNoSlot)
		return
	}
	ctx, cancel := context.WithTimeout(l.life, l.config.ReplicaWait+l.config.Options.ConnWriteTimeout)
	defer cancel()
	l.exchange(ctx, node, requests...)
	for _, r := range requests {
		if r.err != nil {
			l.NoteMasterError(r.call.key(), r.err)
		}
	}
}
