package link

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// hedgeAfter is how long one server may take to answer before the next is asked too.
const hedgeAfter = 50 * time.Millisecond

// answer is what the server at an address made of a question.
type answer struct {
	address string
	reply   rueidis.RedisMessage
	err     error
	// final is true if no other server need be asked. A refusal can be final too.
	final bool
}

// firstAnswer asks the addresses in order until one gives a final answer. It does not wait for a slow server
// before it asks the next, so a frozen one stalls nothing. If no answer is final, it returns the last error,
// but "unknown command" only if there is no other. Questions that are still open when it returns run on until they end.
func (l *Link) firstAnswer(ctx context.Context, addresses []string, ask func(address string) answer) answer {
	answers, failed := make(chan answer, len(addresses)), answer{}
	for asked, heard := 0, 0; heard < len(addresses); {
		var hedge <-chan time.Time
		if asked < len(addresses) {
			address := addresses[asked]
			asked, hedge = asked+1, time.After(hedgeAfter)
			l.goOrRun(func() { answers <- ask(address) })
		}
		select {
		case a := <-answers:
			if a.final {
				return a
			}
			heard++
			if failed.err == nil || !unknownCommand(a.err) {
				failed = a
			}
		case <-hedge:
		case <-ctx.Done():
			return answer{err: ctx.Err()}
		}
	}
	failed.err = cmp.Or(failed.err, rueidis.ErrNoAddr)
	return failed
}

// askNodes sends a command to the client's nodes, in a random order, until one replies or refuses it for good.
// An empty list is passed over, because a node that has been reset knows nothing of its Cluster.
func (l *Link) askNodes(ctx context.Context, client rueidis.Client, name, argument string) answer {
	nodes := client.Nodes()
	return l.firstAnswer(ctx, slices.Collect(maps.Keys(nodes)), func(address string) answer {
		// Ending this with ctx would fail the calls that share its dial.
		node := nodes[address]
		reply, err := node.Do(l.life, node.B().Arbitrary(name, argument).Build()).ToMessage()
		list, _ := reply.ToArray()
		empty := reply.IsArray() && len(list) == 0
		return answer{address: address, reply: reply, err: err, final: !empty && answered(err) && (err == nil || !Retryable(err))}
	})
}
