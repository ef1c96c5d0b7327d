package sequence

import (
	"strconv"
	"strings"

	"github.com/leash/leash/internal/link"
)

// A stripe of a counted sequence can be absent because nobody has created it yet, or because Redis has lost it.
// Only the former may start where stripe 0 stands. The field "pending:i" tells them apart. Stripe 0 is created with one
// for each other stripe, and stripe i with its own. Stripe i gives no IDs while it has the field, which is deleted from
// stripe 0 first. So while stripe 0 has the field, stripe i has given no ID.

func pendingField(stripe int) string { return "pending:" + strconv.Itoa(stripe) }

// pendingFields returns the fields with which a stripe that counts is created, with spaces between them.
func (s *sequence) pendingFields(stripe int) string {
	if stripe != 0 {
		return pendingField(stripe)
	}
	var fields []string
	for other := 1; other < len(s.keys); other++ {
		fields = append(fields, pendingField(other))
	}
	return strings.Join(fields, " ")
}

// lostIfAbsent reports whether a later stripe, should it be absent, must go on from the clock although stripe 0 counts.
// A client that asked to count never takes the clock for a stripe that it has not seen.
//
// If another client creates the stripe and deletes the field meanwhile, the answer is true. That does no harm,
// because advance.lua leaves the floor of an existing counter as it is.
func (t trip) lostIfAbsent(stripe int, first mark) (bool, *link.Failure) {
	if first.floor != noFloor || t.policy.floor == noFloor {
		return false, nil
	}
	reply, failure := t.try(link.Call{Args: []string{"HEXISTS", pendingField(stripe)}, Keys: t.keys[:1]})
	if failure != nil {
		return false, failure
	}
	count, _ := reply.AsInt64()
	return count == 0, nil
}

// clearPending lets a later stripe that exists give IDs.
func (t trip) clearPending(stripe int) *link.Failure {
	for _, key := range []string{t.keys[0], t.keys[stripe]} {
		_, failure := t.try(link.Call{Args: []string{"HDEL", pendingField(stripe)}, Keys: []string{key}})
		if failure != nil {
			return failure
		}
	}
	return nil
}
