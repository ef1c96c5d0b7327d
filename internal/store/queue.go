package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/scripts"
)

var (
	stayScript  = scripts.Load("queue/stay")
	leaveScript = scripts.Load("queue/leave")
)

// UpdateQueue sends the changes side by side, in scripts of a few milliseconds each.
func (r *Redis) UpdateQueue(deadline time.Time, key string, changes backend.QueueChanges) {
	var calls sync.WaitGroup
	defer calls.Wait()
	queue := WithQueue(key) // The scripts need only the queue, but a proxy may route by the first key.
	if r.link.Clustered() {
		queue = queue[1:] // A call with one key passes while the slot migrates.
	}
	send := func(script *scripts.Script, waiters []string, size int, first ...string) {
		for chunk := range slices.Chunk(waiters, size) {
			call := Call{Script: script, Keys: queue, Args: slices.Concat(first, chunk)}
			calls.Go(func() { _, _ = r.link.Try(context.Background(), deadline, call) })
		}
	}
	entry := r.entryWith(0, r.hub.InShard(r.shardChannel(key)))
	send(leaveScript, changes.Leaving, backend.MostOwners, r.wakePrefix, r.link.ShardTag(key))
	send(stayScript, changes.Staying, backend.MostOwners, entry)
	send(stayScript, changes.Joining, backend.MostJoining, entry)
}
