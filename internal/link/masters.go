package link

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
)

// hedgeAfter is how long one node may take to answer before the next is asked too.
const hedgeAfter = 50 * time.Millisecond

// MasterOf returns the address of the key's master, or "" if no node says. A stale one is answered by MOVED.
func (l *Link) MasterOf(ctx context.Context, key string) string {
	nodes := l.Nodes()
	if !l.Clustered() {
		for address := range nodes {
			return address
		}
		return ""
	}
	slot := keys.Slot(key)
	if learnt, ok := l.masters.Load(slot); ok && nodes[learnt.(string)] != nil {
		return learnt.(string)
	}
	address := l.locate(ctx, nodes, key)
	l.SetMaster(slot, address)
	return address
}

// LiveNode returns the address of a node that answers, or "" if none does.
func (l *Link) LiveNode(ctx context.Context) string {
	if !l.Clustered() {
		return l.MasterOf(ctx, "")
	}
	address, _ := askAround(ctx, l, l.Nodes(), func(address string, node rueidis.Client) (string, bool) {
		// Ending this with ctx would fail the calls that share its dial.
		err := node.Do(l.life, node.B().Ping().Build()).Error()
		return address, err == nil || !Retryable(err)
	})
	return address
}

// locate asks around, because rueidis keeps its slot map to itself.
func (l *Link) locate(ctx context.Context, nodes map[string]rueidis.Client, key string) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	master, _ := askAround(ctx, l, nodes, func(address string, node rueidis.Client) (string, bool) {
		master := askForMaster(ctx, address, node, key)
		return master, master != ""
	})
	return master
}

// askAround returns the first good answer. A frozen node must not stall the slots of others.
func askAround[T any](
	ctx context.Context, l *Link, nodes map[string]rueidis.Client, ask func(address string, node rueidis.Client) (T, bool),
) (none T, ok bool) {
	type answer struct {
		value T
		good  bool
	}
	answers, pending := make(chan answer, len(nodes)), 0
	for address, node := range nodes {
		if ctx.Err() != nil || !l.Go(func() { value, good := ask(address, node); answers <- answer{value, good} }) {
			return none, false
		}
		select {
		case a := <-answers:
			if a.good {
				return a.value, true
			}
		case <-time.After(hedgeAfter):
			pending++
		case <-ctx.Done():
			return none, false
		}
	}
	for range pending {
		select {
		case a := <-answers:
			if a.good {
				return a.value, true
			}
		case <-ctx.Done():
			return none, false
		}
	}
	return none, false
}

// askForMaster takes a node that refuses for the master, so that the real call meets and reports that refusal.
func askForMaster(ctx context.Context, address string, node rueidis.Client, key string) string {
	err := node.Do(ctx, node.B().Exists().Key(key).Build()).Error()
	refusal, refused := rueidis.IsRedisErr(err)
	if refused {
		if to, moved := refusal.IsMoved(); moved {
			return to
		}
	} else if err != nil {
		return ""
	}
	return address
}

// SetMaster records where a redirection pointed. An empty address forgets the slot.
func (l *Link) SetMaster(slot int, address string) {
	if l.Clustered() {
		l.masters.Store(slot, address)
	}
}
