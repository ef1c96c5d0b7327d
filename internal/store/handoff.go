package store

import (
	"context"
	"strconv"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
)

// HandOff is the message of a release that has written a waiter in as the holder.
type HandOff = backend.HandOff

// Heir is the sort of key that a place can be handed. The scripts read these values.
type Heir int

// The heirs.
const (
	NoHeir Heir = iota
	LockHeir
	MutexHeir
)

// A place's flags are the fraction of its deadline, in 1024ths: lib/wake.lua reads them.
const (
	flagImpassable = 3 // in place of an Heir
	flagInShard    = 4
	flagAttempt    = 8
	// mostAttempts never wraps round, or a very late message could pass for a new one.
	mostAttempts = 1024/flagAttempt - 1
)

// longestBusy is for how long a lock may go from holder to holder. Then a release only wakes,
// or pollers that share the key would never find it free.
const longestBusy = 80 * time.Millisecond

// offers reports whether the attempt's place may be handed the lock, which is of use only if it hears of that.
func (r *Redis) offers(form *Form, ask Ask, inShard bool) bool {
	return form.Heir != NoHeir && ask.Attempt > 0 && ask.Attempt <= mostAttempts && ask.Lease >= r.place && !r.replicaAck &&
		(inShard || r.hub.Subscribed())
}

// shardChannel names the client's wake channel in the key's slot, or is "".
func (r *Redis) shardChannel(key string) string { return r.inSlot(r.wakeChannel, key) }

// inSlot tags a channel with the key's slot. It returns "" without a Cluster, or if a brace would put the channel elsewhere.
func (r *Redis) inSlot(channel, key string) string {
	if !r.link.Clustered() {
		return ""
	}
	if channel += r.link.ShardTag(key); keys.Slot(channel) == keys.Slot(key) {
		return channel
	}
	return ""
}

// placeWith returns how many ms a place lasts, with the flags as its fraction.
func (r *Redis) placeWith(flags int) string {
	if flags == 0 {
		return r.placeMillis
	}
	return r.placeMillis + fractions[flags]
}

var fractions = func() (texts [1024]string) {
	for i := 1; i < len(texts); i++ {
		texts[i] = strconv.FormatFloat(float64(i)/1024, 'f', -1, 64)[1:]
	}
	return texts
}()

// withHandOff appends what a release passes on to an heir, unless it must only wake.
func (r *Redis) withHandOff(args []string, o *Owner, busy time.Duration) []string {
	if busy += r.link.RTT(o.Key); o.Form.Heir == NoHeir || busy >= longestBusy {
		return args
	}
	return append(args, strconv.FormatInt(busy.Microseconds(), 10))
}

// Extend gives an owner that was handed the lock its full lease, or says why it no longer holds the lock.
// It calls onItsWay once the request has left this process, and keeps trying until the deadline.
func (r *Redis) Extend(deadline time.Time, o *Owner, lease time.Duration, onItsWay func()) (_ *Failure, gone error) {
	ctx, call := context.Background(), r.renewCall([]Renewal{{o, lease}}, []int{0})
	call.Repeatable, call.WithSource = true, true
	onItsWay()
	failure := r.link.Retry(ctx, deadline, func() *link.Failure {
		reply, failure := r.link.Try(ctx, deadline, call)
		answers, _ := reply.AsIntSlice()
		gone = whyGone(append(answers, notHeld)[0])
		return failure
	})
	return failed(failure), gone
}
