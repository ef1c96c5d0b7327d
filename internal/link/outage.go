package link

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
)

// shortestOutage is how long calls must keep failing, with none served, before that is logged.
const shortestOutage = time.Second

// outages follows the masters whose last call failed.
type outages struct {
	any atomic.Bool // all that a served call looks at

	mu     sync.Mutex
	open   []*outage
	logged chan struct{} // closes once the latest warning is written
}

// outage is a run of failed calls to one master.
type outage struct {
	key       string // finds the master, which a failover replaces; "" stands for any
	address   string
	since     time.Duration // by Link.now
	announced bool
}

// Failing reports whether the key's master has failed a call, and served none since.
func (l *Link) Failing(key string) bool {
	if !l.outages.any.Load() {
		return false
	}
	l.outages.mu.Lock()
	defer l.outages.mu.Unlock()
	return l.outageOf(l.serverOf(key)) != nil
}

// outageOf needs outages.mu.
func (l *Link) outageOf(s *server) *outage {
	for _, o := range l.outages.open {
		if l.serverOf(o.key) == s {
			return o
		}
	}
	return nil
}

// noteFailure takes the error of a call. One that ran out of time counts only if the server is silent, and not merely busy.
func (l *Link) noteFailure(key string, err error) {
	s, now := l.serverOf(key), l.now()
	switch failure := (Failure{Err: err}); {
	case s.silent(now) && !answered(err) && Retryable(err):
		l.noteOutage(key, time.Duration(s.quietSince.Load()), err)
	case !outOfTime(err) && Retryable(err) && !failure.migrating() && failure.redirection() == "":
		l.noteOutage(key, now, err)
	}
}

// noteUnconnected takes the error of a wait for the first connection.
func (l *Link) noteUnconnected(began time.Duration, err error) {
	if errs.IsOutage(err) || outOfTime(err) && l.now()-began > silentAfter {
		l.noteOutage("", began, err)
	}
}

func outOfTime(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// noteOutage never warns of a first failure, which its repeat may mend.
func (l *Link) noteOutage(key string, since time.Duration, err error) {
	if l.life.Err() != nil {
		return
	}
	l.outages.mu.Lock()
	defer l.outages.mu.Unlock()
	s := l.serverOf(key)
	switch o := l.outageOf(s); {
	case o == nil:
		address := cmp.Or(s.address, strings.Join(l.config.Options.InitAddress, ","))
		l.outages.open = append(l.outages.open, &outage{key: key, address: address, since: since})
		l.outages.any.Store(true)
	case !o.announced && l.now()-o.since >= shortestOutage:
		if o.announced = true; outOfTime(err) {
			err = errs.ErrSilent
		}
		l.warn("leash finds Redis unavailable, and keeps trying", zap.String("address", o.address), zap.Error(err))
	}
}

// noteService ends the outage of the key's master.
func (l *Link) noteService(key string) {
	if !l.outages.any.Load() {
		return
	}
	l.outages.mu.Lock()
	defer l.outages.mu.Unlock()
	s := l.serverOf(key)
	l.outages.open = slices.DeleteFunc(l.outages.open, func(o *outage) bool {
		over := o.key == "" || l.serverOf(o.key) == s
		if over && o.announced {
			l.warn("leash finds Redis available again", zap.String("address", o.address), zap.Duration("outage", l.now()-o.since))
		}
		return over
	})
	l.outages.any.Store(len(l.outages.open) > 0)
}

// warn keeps the warnings in order, and the logger away from the call. It needs outages.mu.
func (l *Link) warn(message string, fields ...zap.Field) {
	if l.config.Log == nil {
		return
	}
	previous, logged := l.outages.logged, make(chan struct{})
	l.outages.logged = logged
	l.Report(func() {
		defer close(logged)
		if previous != nil {
			<-previous
		}
		l.config.Log.Warn(message, fields...)
	})
}
