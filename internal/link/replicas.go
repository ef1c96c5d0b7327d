package link

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
)

const maxRedirections = 5

// sendAndWait sends the call and WAIT on one connection, the only one that WAIT speaks for.
// It follows a Cluster's redirections itself: rueidis would send the script on and leave WAIT behind.
func (l *Link) sendAndWait(call Call) (Reply, error) {
	ctx, cancel := context.WithTimeout(l.life, l.config.ReplicaWait+l.config.Options.ConnWriteTimeout)
	defer cancel()
	slot := keys.Slot(call.Keys[0])
	address, asking, withSource := l.MasterOf(ctx, call.Keys[0]), false, false
	for redirections := 0; ; redirections++ {
		node := l.Nodes()[address]
		if node == nil {
			// A keyed command makes rueidis learn of the new node.
			_, _ = send(ctx, l.session.Load().client, Call{Args: []string{"EXISTS"}, Keys: call.Keys[:1]})
			return Reply{}, rueidis.ErrNoSlot
		}
		batch := []rueidis.Completed{
			call.command(node, withSource),
			node.B().Wait().Numreplicas(int64(l.config.Replicas)).Timeout(l.config.ReplicaWait.Milliseconds()).Build(),
		}
		if asking {
			batch = append([]rueidis.Completed{node.B().Asking().Build()}, batch...)
		}
		results := node.DoMulti(ctx, batch...)
		result, wait := results[len(results)-2], results[len(results)-1]
		reply, err := replyOf(result)
		if err == nil {
			replicas, _ := wait.AsInt64() // a failed WAIT acknowledges nothing
			reply.Unacknowledged = replicas < int64(l.config.Replicas)
			return reply, nil
		}
		refusal, refused := rueidis.IsRedisErr(err)
		if !refused || redirections == maxRedirections {
			l.SetMaster(slot, "")
			return Reply{}, err
		}
		if to, moved := refusal.IsMoved(); moved {
			l.SetMaster(slot, to)
			address, asking = to, false
		} else if to, ask := refusal.IsAsk(); ask {
			address, asking = to, true
		} else if withSource = refusal.IsNoScript(); !withSource {
			l.SetMaster(slot, "") // a node that is loading or cut off refuses without saying whose slot it is
			return Reply{}, err
		}
	}
}
