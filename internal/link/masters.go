package link

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/keys"
)

// hedgeAfter is how long one node may take to name a slot's master before the next is asked too.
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

// locate asks around, because rueidis keeps its slot map to itself. A frozen node must not stall the slots of others.
func (l *Link) locate(ctx context.Context, nodes map[string]rueidis.Client, key string) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, pending := make(chan string, len(nodes)), 0
	for address, node := range nodes {
		if ctx.Err() != nil || !l.spawn(func() { answers <- askForMaster(ctx, address, node, key) }) {
			return ""
		}
		select {
		case master := <-answers:
			if master != "" {
				return master
			}
		case <-time.After(hedgeAfter):
			pending++
		}
	}
	for range pending {
		select {
		case master := <-answers:
			if master != "" {
				return master
			}
		case <-ctx.Done():
			return ""
		}
	}
	return ""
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
