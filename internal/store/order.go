package store

import (
	"context"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

// barrier names something under way that later calls must not overtake.
type barrier struct {
	sort barrierSort
	name string
}

type barrierSort uint8

const (
	// afterAcquire stands for an abandoned acquire or downgrade, and afterRecount for an abandoned recount. Their name is the owner's.
	afterAcquire barrierSort = iota
	afterRecount
	// afterHeadStart stands for the moment in which waiters outside the queue may go first. Its name is the key.
	afterHeadStart
)

// barriers maps each barrier that stands to a channel, which closes when it falls. There are seldom any.
type barriers struct{ standing sync.Map }

// doneOf returns the barrier's channel, or nil if it does not stand.
func (bs *barriers) doneOf(b barrier) <-chan struct{} {
	value, _ := bs.standing.Load(b)
	done, _ := value.(<-chan struct{})
	return done
}

// await waits for the barrier to fall, and reports whether it stood.
func (bs *barriers) await(b barrier) bool {
	done := bs.doneOf(b)
	if done != nil {
		<-done
	}
	return done != nil
}

// raise makes the barrier stand until done closes. A newer one of the same name replaces it, and is not removed with it.
func (r *Redis) raise(b barrier, done <-chan struct{}) {
	r.barriers.standing.Store(b, done)
	r.link.Go(func() {
		<-done
		r.barriers.standing.CompareAndDelete(b, done)
	})
}

// tryInOrder sends the call once the barrier has fallen. If it abandons the call where a later one could overtake it,
// as on another connection, it raises the barrier until the call has run or its connection has closed.
func (r *Redis) tryInOrder(ctx context.Context, deadline time.Time, b barrier, call Call) (link.Reply, *link.Failure) {
	if done := r.barriers.doneOf(b); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return link.Reply{}, &link.Failure{Err: ctx.Err()}
		case <-time.After(time.Until(deadline)):
			return link.Reply{}, &link.Failure{Err: errs.ErrSilent, Retryable: true}
		}
	}
	reply, failure := r.link.Try(ctx, deadline, call)
	if failure != nil && failure.Settled != nil {
		r.raise(b, failure.Settled)
	}
	return reply, failure
}
