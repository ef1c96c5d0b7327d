package election

import (
	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

var (
	acquireScript = scripts.Load("election/acquire")
	releaseScript = scripts.Load("election/release")
	renewScript   = scripts.Load("job/renew")
	watchScript   = scripts.Load("election/watch")
)

// candidateDriver keeps an office in Redis, as a hash of the leader's owner, id and term. An owner's Detail is its id.
type candidateDriver struct{ store.Defaults }

func (candidateDriver) Layout() string { return backend.LayoutElection }

func (candidateDriver) Acquire(a store.Attempt) store.Call {
	return a.CallWithQueue(acquireScript, a.TokenSource, a.Detail, keys.LeaderChannel(a.Key), a.ShardTag)
}

func (candidateDriver) Release(r store.Release) store.Call {
	return r.Call(releaseScript, store.WithQueue(r.Key), r.Detail, keys.LeaderChannel(r.Key))
}

func (candidateDriver) Renew(r store.Renewals) store.Call { return r.Call(renewScript, nil) }

// watcherDriver waits for the term to change. An owner's Detail is the term that its caller knows.
type watcherDriver struct{ store.Defaults }

func (watcherDriver) Layout() string { return backend.LayoutElection }

func (watcherDriver) Broadcast(key string) string { return keys.LeaderChannel(key) }

func (watcherDriver) Acquire(a store.Attempt) store.Call {
	return a.Call(watchScript, []string{a.Key}, a.Detail)
}
