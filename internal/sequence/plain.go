package sequence

import (
	"fmt"
	"strings"

	"github.com/leash/leash/internal/link"
)

// A plain counter does not say whether it holds the next ID, as Redisson's does, or the last, as Spring's does.
// Redisson's allocation key tells them apart. It lies outside the key prefix, where an ACL may deny it,
// so a marker under the prefix can stand in for it.
//
// A marker is written before its counter is created, and read after the counter was seen.
// So no script needs both keys, and a counter that is being created is never mistaken for Spring's.

// redissonBlock is the block size that RIdGenerator writes for itself when it finds none.
const redissonBlock = "5000"

var errUnmarked = fmt.Errorf("%w: Redis has a plain counter that no ID generator made, "+
	"which may hold the last ID and not the next; AdvanceTo adopts it", ErrConflict)

// checkMarker refuses a plain counter that has no marker.
func (op operation) checkMarker() *link.Failure {
	found, unmarked, failure := op.inspectFirst()
	switch {
	case failure != nil:
		return failure
	case unmarked:
		return permanent(errUnmarked)
	}
	op.markerSeen.Store(found.plain() && !found.recordsRewind())
	return nil
}

// inspectFirst inspects stripe 0, and reports whether it is a plain counter without a marker.
// The record of a rewind needs none, as only a generator writes one.
func (op operation) inspectFirst() (found result, unmarked bool, failure *link.Failure) {
	found, failure = op.inspect(op.keys[0])
	if failure != nil || !found.plain() || found.recordsRewind() {
		return found, false, failure
	}
	marker, failure := findMarker(op.keys[0], op.try)
	return found, failure == nil && marker == "", failure
}

// findMarker returns the key that marks a counter as a generator's, or "" if there is none that the ACL shows.
func findMarker(counter string, try func(link.Call) (link.Reply, *link.Failure)) (string, *link.Failure) {
	for _, key := range []string{markerKey(counter), allocationKey(counter)} {
		reply, failure := try(link.Call{Args: []string{"EXISTS"}, Keys: []string{key}})
		if failure != nil && !denied(failure) {
			return "", failure
		}
		if count, _ := reply.AsInt64(); failure == nil && count == 1 {
			return key, nil
		}
	}
	return "", nil
}

// writeMarkers declares that a counter with floor f holds the next ID. It does nothing unless that counter is plain.
func (op operation) writeMarkers(f floor) *link.Failure {
	if op.definitions[f] != "" {
		return nil
	}
	allocation := allocationKey(op.keys[0])
	_, failure := op.command(allocation, "SET", redissonBlock, "NX")
	// Other clients may be confined to the prefix, even if this one is not.
	if denied(failure) || failure == nil && !strings.HasPrefix(allocation, op.pool.config.Prefix) {
		_, failure = op.command(markerKey(op.keys[0]), "SET", "1", "NX")
	}
	if failure == nil {
		op.markerSeen.Store(true)
	}
	return failure
}

func denied(failure *link.Failure) bool {
	return failure != nil && link.RefusedWith(failure.Err, "NOPERM")
}
