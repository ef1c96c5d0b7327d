// Package gcra is the rate limiter behind package ratelimit: the generic cell rate algorithm, with its debt counted in permits.
package gcra

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/leash/leash/internal/engine"
	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/scripts"
)

const (
	kindName = "rate limiter"
	// cheap is a time whose permits nobody would miss.
	cheap = 10 * time.Millisecond
	// lateness is what a busy process may add to a round trip and a sleep.
	lateness = 5 * time.Millisecond
)

var takeScript = scripts.Load("ratelimit/take")

// Limiter is a name with its Rule, in one client. It never changes.
type Limiter struct {
	target      *engine.Target
	rule        Rule
	burst, rate string // as the script takes them
	err         error
}

// New does no I/O. What is wrong with its arguments is reported by every call.
func New[Option ~func(*Rule)](t *engine.Target, limit int, per time.Duration, options []Option) *Limiter {
	l := &Limiter{target: t, rule: Rule{Limit: limit, Per: per, Burst: limit}, err: t.Options().Err}
	for _, option := range options {
		if option == nil {
			l.err = errs.Invalid("an option is nil")
		} else {
			option(&l.rule)
		}
	}
	if l.err == nil {
		l.err = l.rule.check()
	}
	if l.err == nil {
		l.burst, l.rate = strconv.Itoa(l.rule.Burst), l.rule.rate()
	}
	return l
}

// Answer is the script's reply.
type Answer struct {
	Taken     bool
	Remaining int
	Due       time.Duration // until the permits may be used, whether or not they were taken
	Backlog   time.Duration // if not 0, only the backlog stood in the way, and it lasts so long
}

// Allow takes n permits if they are there now.
func (l *Limiter) Allow(ctx context.Context, n int) (Answer, error) {
	t, start, live := l.target, time.Now(), ctx.Err() == nil
	answer, err := l.take(ctx, n)
	err = errs.Wrap(kindName, t.Name(), err)
	outcome := err
	if err == nil && !answer.Taken {
		outcome = errs.ErrNotAcquired
	}
	t.Report(ctx, event.Permit, kindName, start, live, outcome)
	return answer, err
}

// Wait reserves n permits, and sleeps until they are due.
func (l *Limiter) Wait(ctx context.Context, n int) error {
	t, start, live := l.target, time.Now(), ctx.Err() == nil
	err := errs.Wrap(kindName, t.Name(), l.wait(ctx, n))
	t.Report(ctx, event.Permit, kindName, start, live, err)
	return err
}

func (l *Limiter) wait(ctx context.Context, n int) error {
	for {
		answer, err := l.take(ctx, n, strconv.FormatInt(l.patience(ctx).Microseconds(), 10), strconv.Itoa(l.rule.Limit))
		switch {
		case err != nil:
			return err
		case answer.Taken && answer.Due == 0:
			return nil
		case answer.Taken:
			return l.target.Sleep(ctx, answer.Due)
		case answer.Backlog == 0:
			return fmt.Errorf("the permits due before the deadline are %w", errs.ErrNotAcquired)
		}
		// Sleeping through all of the backlog has a crowd ask once a period, and not once a permit.
		if err := l.target.Sleep(ctx, answer.Backlog); err != nil {
			return err
		}
	}
}

// patience returns how long the caller can sleep once it has the answer. Under overload each reservation
// takes all of that, so with no time kept for a slow round trip every one would be missed.
func (l *Limiter) patience(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return math.MaxInt64
	}
	left := max(time.Until(deadline), 0)
	return left - 2*l.target.RTT() - min(left/10, lateness)
}

// take runs the script. A caller who will wait gives its last two arguments.
func (l *Limiter) take(ctx context.Context, n int, waiting ...string) (Answer, error) {
	if l.err != nil {
		return Answer{}, l.err
	}
	if n < 1 || n > l.rule.Burst {
		return Answer{}, errs.Invalid("the number of permits must be from 1 to the burst of %d, not %d", l.rule.Burst, n)
	}
	reply, err := l.target.Run(ctx, store.Step{Build: func(store.Env) store.Call {
		return store.Call{
			Script: takeScript,
			Keys:   []string{l.target.Key()},
			Args:   append([]string{strconv.Itoa(n), l.burst, l.rate}, waiting...),
			// Such a call may go the faster way, and is sent again if its reply is merely slow. Scarce permits are not worth that.
			Repeatable: l.rule.Per/time.Duration(l.rule.Limit)*time.Duration(n) <= cheap,
		}
	}})
	if err != nil {
		return Answer{}, err
	}
	return decode(reply), nil
}

// decode reads the one number, or the three or four, of the script's reply.
func decode(reply []int64) Answer {
	if len(reply) == 1 {
		return Answer{Taken: true, Remaining: int(reply[0])}
	}
	var numbers [4]int64
	copy(numbers[:], reply)
	return Answer{
		Taken: numbers[0] == 1, Remaining: int(numbers[1]),
		Due: time.Duration(numbers[2]) * time.Microsecond, Backlog: time.Duration(numbers[3]) * time.Microsecond,
	}
}
