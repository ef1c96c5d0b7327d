package link

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
)

const maxRedirections = 5

// Shortfall is the error for an Unacknowledged reply.
func (r Reply) Shortfall() error {
	if refusal, refused := rueidis.IsRedisErr(r.waitErr); refused {
		return fmt.Errorf("%w: the server refuses WAIT, which WithReplicaAck needs: %w", errs.ErrNotReplicated, refusal)
	}
	return errs.ErrNotReplicated
}

// sendAndWait sends the call and WAIT on one connection, the only one that WAIT speaks for.
// It follows a Cluster's redirections itself: rueidis would send the script on and leave WAIT behind.
//
// That connection has no order with the others. So a call that was sent runs to its end even if it is abandoned,
// and a clean-up waits for the channel.
func (l *Link) sendAndWait(ctx context.Context, call Call) (Reply, <-chan struct{}, error) {
	address, err := l.firstAddress(ctx, call)
	if err != nil {
		return Reply{}, nil, err
	}
	asking, withSource := false, false
	for redirections := 0; ; redirections++ {
		reply, settled, err := l.travel(ctx, address, &passenger{call: call, asking: asking, withSource: withSource})
		if err == rueidis.ErrNoSlot { //nolint:errorlint // travel's own, unwrapped
			// A keyed command makes rueidis learn of the new node.
			_, _, _ = l.sendShared(ctx, Call{Args: []string{"EXISTS"}, Keys: call.Keys[:1], Urgent: call.Urgent})
		}
		refusal, refused := rueidis.IsRedisErr(err)
		if !refused || redirections == maxRedirections || !l.Clustered() && !refusal.IsNoScript() {
			return reply, settled, err
		}
		if to, moved := refusal.IsMoved(); moved {
			address, asking = to, false
		} else if to, ask := refusal.IsAsk(); ask {
			address, asking = to, true
		} else if withSource = refusal.IsNoScript(); !withSource {
			return Reply{}, nil, err
		}
	}
}

// firstAddress asks the nodes only if neither a redirection nor the chart names a master that can be trusted.
func (l *Link) firstAddress(ctx context.Context, call Call) (string, error) {
	key := call.key()
	if !l.Clustered() {
		return l.MasterOf(ctx, key), nil
	}
	s := l.serverOf(key)
	address := s.address
	if learnt, ok := l.masters.Load(keys.Slot(key)); ok {
		address = learnt.(string)
	} else if s.silent(l.now()) {
		address = ""
	}
	if l.Nodes()[address] != nil {
		return address, nil
	}
	r, err := l.enter(ctx, s, call) // the questions go on the shared connections
	if err != nil {
		return "", err
	}
	defer r.leave()
	return l.MasterOf(ctx, key), nil
}

// learn notes what an error says of the key's master, whether or not the caller is still there.
func (l *Link) learn(key string, err error) {
	master := "" // a node that is loading or cut off refuses without saying whose slot it is
	if refusal, refused := rueidis.IsRedisErr(err); refused {
		if _, ask := refusal.IsAsk(); ask || refusal.IsNoScript() {
			return
		}
		master, _ = refusal.IsMoved()
	}
	l.SetMaster(keys.Slot(key), master)
}
