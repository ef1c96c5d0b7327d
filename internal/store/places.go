package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

var (
	stayScript  = scripts.Load("queue/stay")
	leaveScript = scripts.Load("queue/leave")
)

// MostJoining is how many places one call of Keep may take. They go in one script, which keeps their order.
const MostJoining = 5000

// Places are changes to a lock's queue, for waiters that have places of their own and do not ask yet.
type Places struct {
	Joining, Staying, Leaving []string
}

// Keep tries once to make the changes. A place that it fails to take or renew is taken by the next renewal,
// and one that it fails to give up expires.
func (r *Redis) Keep(deadline time.Time, key string, places Places) {
	var calls sync.WaitGroup
	defer calls.Wait()
	queue := []string{key, keys.Queue(key)} // a proxy may route by the first key
	if r.link.Clustered() {
		queue = queue[1:] // one key passes while the slot migrates
	}
	send := func(script *scripts.Script, waiters []string, size int, first ...string) {
		for chunk := range slices.Chunk(waiters, size) {
			call := link.Call{Script: script, Keys: queue, Args: slices.Concat(first, chunk)}
			calls.Go(func() { _, _ = r.link.Try(context.Background(), deadline, call) })
		}
	}
	place := r.placeMillis
	if r.hub.InShard(r.shardChannel(key)) {
		place = r.placeWith(flagInShard)
	}
	send(leaveScript, places.Leaving, MostOwners, r.wakePrefix, r.link.ShardTag(key))
	send(stayScript, places.Staying, MostOwners, place)
	send(stayScript, places.Joining, MostJoining, place)
}
