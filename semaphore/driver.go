package semaphore

import (
	"strconv"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

var (
	acquireScript = scripts.Load("semaphore/acquire")
	releaseScript = scripts.Load("semaphore/release")
	renewScript   = scripts.Load("semaphore/renew")
)

// driver keeps a semaphore in Redis, as a sorted set of permits whose scores are their deadlines.
type driver struct{ store.Defaults }

func (driver) Layout() string { return backend.LayoutSemaphore }

// Mark keeps small holds from passing a waiter for which one free permit may not be enough, or it could starve.
func (driver) Mark(a backend.Attempt) store.Mark {
	if a.Permits > 1 || a.Resizable {
		return store.Impassable
	}
	return store.Unmarked
}

func (driver) Acquire(a store.Attempt) store.Call {
	return a.CallWithQueue(acquireScript, strconv.Itoa(a.Owners), strconv.Itoa(a.Total), strconv.Itoa(a.Permits), store.Flag(a.Resizable),
		a.WakePrefix, a.ShardTag, strconv.FormatInt(a.Waited.Microseconds(), 10))
}

func (d driver) Answer(a store.Attempt, reply store.Reply) (backend.Answer, error) {
	switch reply.Word {
	case "moved":
		return backend.Answer{Verdict: backend.Refused, RetryIn: -1, Moved: true}, nil
	case "permits":
		return backend.Answer{}, errs.Invalid("the semaphore is in use with %d permits, not %d: to change the total, give the new callers Resizable",
			reply.Number, a.Total)
	}
	return d.Defaults.Answer(a, reply)
}

func (driver) Release(r store.Release) store.Call {
	return r.Call(releaseScript, store.WithQueue(r.Key))
}

func (driver) Renew(r store.Renewals) store.Call { return r.Call(renewScript, nil) }
