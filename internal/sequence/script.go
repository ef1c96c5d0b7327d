package sequence

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

var (
	inspectScript = scripts.Load("sequence/inspect")
	advanceScript = scripts.Load("sequence/advance")
	reserveScript = scripts.Load("sequence/reserve")
	rewindScript  = scripts.Load("sequence/rewind")
)

// status is the first word of a script's reply. Each script's header explains its own.
type status string

const (
	ok        status = "ok"
	absent    status = "absent"
	foreign   status = "foreign"
	rewound   status = "rewound"
	overflow  status = "overflow"
	future    status = "future"
	early     status = "early"
	behind    status = "behind"
	unvouched status = "unvouched"
	pending   status = "pending"
	counter   status = "counter"
	expiring  status = "expiring"
)

// answer is a script's reply.
type answer struct {
	status    status
	values    []string
	shortfall error // unless nil, too few replicas have what it wrote
}

func (a answer) text(i int) string { return a.values[i] }

// position reads a number that the script has checked. One too great for a counter means that it is used up.
func (a answer) position(i int) position {
	n, _ := strconv.ParseUint(a.values[i], 10, 64)
	return min(position(n), end)
}

func (a answer) number(i int) int64 {
	n, _ := strconv.ParseInt(a.values[i], 10, 64)
	return n
}

func (a answer) micros(i int) time.Duration { return time.Duration(a.number(i)) * time.Microsecond }

// plain reports whether an inspected key is a counter in Redisson's layout.
func (a answer) plain() bool { return a.status == counter && a.text(0) == "" }

// recordsRewind reports whether an inspected counter holds the record of a rewind.
func (a answer) recordsRewind() bool { return a.text(2) != "" }

func final(err error) *link.Failure { return &link.Failure{Err: err} }

func (t trip) try(call link.Call) (link.Reply, *link.Failure) {
	return t.pool.config.Link.Try(t.ctx, t.deadline, call)
}

func (t trip) run(call link.Call) (answer, *link.Failure) {
	reply, failure := t.try(call)
	if failure != nil {
		return answer{}, failure
	}
	words, err := reply.AsStrSlice()
	if err != nil || len(words) == 0 {
		return answer{}, final(fmt.Errorf("%w: unexpected reply %s", errs.ErrUnavailable, reply.String()))
	}
	a := answer{status: status(words[0]), values: words[1:]}
	if reply.Unacknowledged {
		a.shortfall = reply.Shortfall()
	}
	return a, nil
}

// accepted returns the definitions of the counters that the policy may use: one that counts, and one that follows the clock.
func (t trip) accepted() []string {
	if t.policy.floor == clockFloor {
		return []string{"-", t.definitions[clockFloor]}
	}
	return []string{t.definitions[noFloor], t.definitions[clockFloor]}
}

// write runs a script that changes a counter, and turns the refusals that such scripts share into failures.
func (t trip) write(script *scripts.Script, keys []string, args ...string) (answer, *link.Failure) {
	a, failure := t.run(link.Call{Script: script, Keys: keys, Args: append(t.accepted(), args...), Replicated: true})
	switch {
	case failure != nil:
	case a.status == foreign:
		if a, failure = t.inspect(keys[0]); failure == nil {
			failure = final(t.mismatch(a))
		}
	case a.status == rewound:
		failure = final(rewindError{value: a.position(0), height: a.position(1)})
	case a.status == overflow:
		failure = final(ErrOverflow)
	case a.status == future:
		failure = final(errBeyondClock)
	case a.status == ok && a.shortfall != nil:
		// This leaves no mark either: a failover may rightly lose what no replica had.
		failure = final(a.shortfall)
	}
	return a, failure
}

func (t trip) inspect(key string) (answer, *link.Failure) {
	return t.run(link.Call{Script: inspectScript, Keys: []string{key}})
}

// mismatch explains why a key that was inspected is not this sequence's counter.
func (t trip) mismatch(found answer) error {
	switch {
	case found.status == expiring:
		return errExpiring
	case found.status != counter || slices.Contains(t.accepted(), found.text(0)):
		return errForeign
	}
	const redissons = "a plain counter, with no Step, Stripes or ClockFloor"
	return fmt.Errorf("%w: Redis has %.200q, and this call has %.200q",
		ErrConflict, cmp.Or(found.text(0), redissons), cmp.Or(t.definitions[t.policy.newFloor()], redissons))
}
