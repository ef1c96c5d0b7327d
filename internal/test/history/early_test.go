package history

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// wait is a call that stood in its client's line.
type wait struct {
	client string
	want   request
	call   span
	served bool
}

// loss is a hold whose Unlock gave ErrLost soon after its call.
type loss struct {
	wait
	at  time.Duration
	err error
}

// leaseStart returns the earliest moment at which the attempt that served w can have been sent.
// A line asks for its oldest caller, and passes the grant to the next with equal terms if that one has left.
// The attempt of a caller who has left stays on its way for the outage timeout at most.
func (r *record) leaseStart(w wait) time.Duration {
	start := w.call.from
	for _, other := range r.waits {
		if !other.served {
			other.call.to += outage
		}
		sharesName := slices.ContainsFunc(other.want.names, func(name string) bool { return slices.Contains(w.want.names, name) })
		sameTerms := other.want.fenced == w.want.fenced && other.want.fixed == w.want.fixed && other.want.shared == w.want.shared
		if other.client == w.client && sharesName && sameTerms && other.call.to >= w.call.from {
			start = min(start, other.call.from)
		}
	}
	return start
}

func (r *record) checkLosses() (found []violation) {
	for _, l := range r.losses {
		start := l.call.from
		if !l.want.tries {
			start = r.leaseStart(l.wait)
		}
		if l.at < start+l.want.sure && !r.harmedBy(l.at, losesUnwaited) {
			found = append(found, violation{outcomes, fmt.Sprintf(
				"at %v, %s of %s, asked for at %v or later, was lost within its first lease: %v", l.at, l.want.kind, l.client, start, l.err)})
		}
	}
	return found
}

func TestEarlyLossIsExcusedOnlyByAnEarlierAttempt(t *testing.T) {
	const called = 10 * time.Second
	fenced, before := request{names: []string{"a"}, fenced: true, sure: lease}, span{called - lease, called - poll}
	for name, test := range map[string]struct {
		other   wait
		excused bool
	}{
		"a caller who left":       {wait{"p", fenced, before, false}, true},
		"a caller who was served": {wait{"p", fenced, before, true}, false},
		"one who left long ago":   {wait{"p", fenced, span{0, called - outage - poll}, false}, false},
		"one who came just ahead": {wait{"p", fenced, span{called - poll, called}, false}, false},
		"another client":          {wait{"q", fenced, before, false}, false},
		"other terms":             {wait{"p", request{names: fenced.names}, before, false}, false},
		"another name":            {wait{"p", request{names: []string{"b"}, fenced: true}, before, false}, false},
	} {
		r := &record{waits: []wait{test.other}, losses: []loss{{wait: wait{"p", fenced, span{called, called}, true}, at: called + lease/2}}}
		if found := r.checkLosses(); test.excused != (len(found) == 0) {
			t.Errorf("%s: found %v", name, found)
		}
	}
}
