package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leash/leash"
)

// oncePrefix lies in the office's slot, which the Cluster's faults strike.
const oncePrefix = "once:{" + officeName + "}:"

var errWork = errors.New("the work failed")

// onceCall is one Do.
type onceCall struct {
	name string
	call span
	got  string // the result, if it came with no error
	made string // the result of its own work, if that succeeded
	live span   // of its own work; zero if it was never seen live
}

func (c onceCall) String() string { return fmt.Sprintf("the call at %v that got %q", c.call, c.got) }

// attend works under a job's context for a while, and records its claim. It samples as watched.sample does.
func (w *worker) attend(ctx context.Context, name, kind string) (c claim, seen bool) {
	c = claim{resource: name, who: kind + " of " + w.process.name, family: w.families.Add(1), permits: 1}
	c.token, _ = leash.Token(ctx, name)
	stay := w.dice.between(0, pace)
	if w.dice.oneIn(8) {
		stay = 3 * lease / 2
	}
	for end := w.record.now() + stay; !seen || c.live.to < end; time.Sleep(poll) {
		before := w.record.now()
		if ctx.Err() != nil {
			break
		}
		c.live.to = before
		if !seen {
			seen, c.live.from = true, before
		}
	}
	if seen {
		add(w.record, &w.record.claims, c)
	}
	return c, seen
}

// useOnce joins the job of the present period. Its work often fails, and may report success after its lease is lost.
func (w *worker) useOnce(ctx context.Context) {
	called := w.record.now()
	c := onceCall{name: fmt.Sprint(oncePrefix, w.number, ":", int(called/lease))}
	options := []leash.LockOption{leash.MaxWait(w.dice.between(lease/10, 3*lease))}
	if w.dice.oneIn(2) {
		options = append(options, leash.Fenced())
	}
	result, err := w.process.client().GetOnce(c.name, time.Hour, options...).Do(ctx, func(ctx context.Context) ([]byte, error) {
		run, _ := w.attend(ctx, c.name, "once")
		c.live = run.live
		if w.dice.oneIn(2) {
			return nil, errWork
		}
		c.made = fmt.Sprint("run ", run.family)
		return []byte(c.made), nil
	})
	c.call = w.record.since(called)
	switch {
	case c.made != "" && (string(result) != c.made || err != nil && !errors.Is(err, leash.ErrLostAfterSuccess)):
		w.record.complain(outcomes, "%s succeeded in %s, but Do gave %q and %v", c.name, c.made, result, err)
	case errors.Is(err, errWork), errors.Is(err, leash.ErrLostAfterSuccess):
		w.totals.add(operations, "once", 1)
	case w.succeeded("once", err):
		c.got = string(result)
	}
	add(w.record, &w.record.onceCalls, c)
}

// checkOnces wants one result for each name, which some work made, and no run after it.
func (r *record) checkOnces() (found []violation) {
	byName := map[string][]onceCall{}
	for _, c := range r.onceCalls {
		byName[c.name] = append(byName[c.name], c)
	}
	for name, calls := range byName {
		life, made, first := calls[0].call, map[string]bool{}, onceCall{call: span{to: forever}}
		for _, c := range calls {
			life, made[c.made] = span{min(life.from, c.call.from), max(life.to, c.call.to)}, true
			if c.got != "" && c.call.to < first.call.to {
				first = c
			}
		}
		if r.harmedDuring(life) {
			continue
		}
		for _, c := range calls {
			switch {
			case c.got != "" && (c.got != first.got || !made[c.got]):
				found = append(found, violation{oneResult, fmt.Sprintf("%s had %v, and %v", name, first, c)})
			case c.live.to > first.call.to:
				found = append(found, violation{oneResult, fmt.Sprintf("%s ran during %v, after %v", name, c.live, first)})
			}
		}
	}
	return found
}
