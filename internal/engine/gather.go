package engine

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/watchdog"
)

const (
	// firstPatience is how long a multi-lock first holds some members while it waits for another.
	firstPatience = 500 * time.Millisecond
	// widest is how many members are tried side by side.
	widest = 2048
	// A multi-lock gives up after so many passes that lost a member with nobody in their way.
	hopelessPasses = 3
	// longestRetry bounds the pause before a TryLock tries a member once more.
	longestRetry = 100 * time.Millisecond
)

// gathering is one call that takes a multi-lock's members.
//
// It waits for a member only while it holds none that sorts later, so multi-locks never deadlock each other.
// A caller that holds a member already can still break that order. So it waits only so long for a later member,
// then lets go of all, waits for that one alone, and starts again with more patience.
type gathering struct {
	*Group
	call request

	// Of the present pass.
	held     []*Hold // the first so many members
	hindered bool    // another's hold was in the way
}

// errImpatient says that the next member was waited for too long.
var errImpatient = errors.New("impatient")

func (g *gathering) run() (*Hold, error) {
	g.call.noticed = sync.OnceValue(time.Now)
	unhindered := 0
	for patience := firstPatience; ; patience = min(2*patience, LongestLease) {
		g.held, g.hindered = make([]*Hold, 0, len(g.members)), false
		err := g.takeAll(patience/2 + rand.N(patience)) //nolint:gosec // jitter
		lost := g.loss()
		if err == nil && lost == nil {
			var h *Hold
			if h, lost = g.bind(g.call, g.held); lost == nil {
				return h, nil
			}
		}
		g.call.awaitTidy(g.engine.letGo(g.held))
		switch {
		case errors.Is(err, errImpatient):
			h, err := g.obtain(g.request(len(g.held)))
			if err != nil {
				return nil, err
			}
			g.call.awaitTidy(g.engine.letGo([]*Hold{h}))
		case err != nil:
			return nil, err
		case !g.hindered || g.call.noWait:
			if unhindered++; unhindered == hopelessPasses || g.call.noWait {
				return nil, g.hopeless(lost)
			}
		}
	}
}

func (g *gathering) hopeless(lost error) error {
	if errors.Is(lost, watchdog.ErrLimit) {
		return errs.Invalid("FixedLease or MaxHold ends before all %d names can be taken", len(g.members))
	}
	return lost
}

// loss returns the loss of the oldest member, whose lease is the first to end.
func (g *gathering) loss() error {
	if len(g.held) == 0 {
		return nil
	}
	return g.held[0].standing()
}

func (g *gathering) request(member int) request {
	r := g.call
	r.Target, r.start = &g.members[member], time.Now()
	return r
}

// obtain gives a cause to a context that has ended between two members.
func (g *gathering) obtain(r request) (*Hold, error) {
	h, err := r.obtain()
	if err != nil && err == r.ctx.Err() && (len(g.held) > 0 || g.hindered) { //nolint:errorlint // only the bare one
		err = keptError{err, errs.ErrNotAcquired}
	}
	return h, err
}

// takeAll waits for one member, tries those after it side by side, and so on. It stops early at a loss.
// A try that fails is wasted, so their number follows the recent progress, and the whole stays linear.
func (g *gathering) takeAll(patience time.Duration) error {
	if err := g.awaitNext(patience); err != nil {
		return err
	}
	for width := widest; len(g.held) < len(g.members) && g.loss() == nil; {
		before, began := len(g.held), time.Now()
		err := g.tryNext(width)
		width = min(4*width, widest)
		if errors.Is(err, errs.ErrNotAcquired) {
			width, g.hindered = min(2*(len(g.held)-before+1), widest), true
			if g.call.noWait {
				// A rival may only have tried that member, and be giving it back. Else both would fail.
				time.Sleep(min(2*time.Since(began)+time.Millisecond, longestRetry))
			}
			err = g.awaitNext(patience)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *gathering) awaitNext(patience time.Duration) error {
	r := g.request(len(g.held))
	if len(g.held) == 0 {
		r.lastChance = g.lastChance()
	} else if !r.noWait {
		r.giveUp = earlier(r.start.Add(patience), r.giveUp)
	}
	h, err := g.obtain(r)
	if err == nil {
		g.held = append(g.held, h)
	} else if r.giveUp != g.call.giveUp && time.Until(r.giveUp) <= 0 && (errors.Is(err, errs.ErrNotAcquired) || errors.Is(err, errs.ErrUnavailable)) {
		return errImpatient
	}
	return err
}

// lastChance returns when it gets too late to win the first member, as the rest could not follow in time. It is zero for never.
// Under overload the oldest caller is always about to leave, and would take that member only to give it back.
func (g *gathering) lastChance() time.Time {
	end := g.call.end()
	if end.IsZero() || len(g.members) == 1 {
		return time.Time{}
	}
	allowed := end.Sub(g.call.start)
	return end.Add(-min(max(allowed/10, 4*g.engine.store.RTT(g.members[1].key)), allowed/2))
}

// tryNext keeps the members up to the first that fails, whose error it returns.
func (g *gathering) tryNext(width int) error {
	from := len(g.held)
	width = min(width, len(g.members)-from)
	holds, failures := make([]*Hold, width), make([]error, width)
	var trying sync.WaitGroup
	for i := range width {
		r := g.request(from + i)
		r.noWait = true
		trying.Go(func() { holds[i], failures[i] = g.obtain(r) })
	}
	trying.Wait()
	first := slices.Index(holds, nil)
	if first < 0 {
		g.held = append(g.held, holds...)
		return nil
	}
	g.held = append(g.held, holds[:first]...)
	g.call.awaitTidy(g.engine.letGo(slices.DeleteFunc(holds[first:], func(h *Hold) bool { return h == nil })))
	return failures[first]
}
