package engine

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/event"
	"github.com/leash/leash/internal/store"
	"github.com/leash/leash/watchdog"
)

// renew is the watchdog's way to the store. It takes no lane's mutex.
func (e *Engine) renew(ctx context.Context, batch []watchdog.Renewal[*grant]) {
	renewals := make([]store.Renewal, len(batch))
	for i, r := range batch {
		renewals[i] = store.Renewal{Owner: r.Value.owner.Load(), Lease: r.Length}
	}
	deadline, _ := ctx.Deadline()
	e.store.Renew(deadline, renewals, func(outcome store.Renewed) {
		for n, i := range outcome.Which {
			switch r := batch[i]; {
			case outcome.Gone[n] != nil:
				r.Value.expire(outcome.Gone[n])
				r.Gone()
			case outcome.Err != nil, r.Value.owner.Load() != renewals[i].Owner:
				r.Retry() // one that an Export has overtaken did not move the exporter's own deadline
			default:
				r.Confirm()
				r.Value.warnIfForgotten()
			}
		}
		if !errors.Is(outcome.Err, errs.ErrClosed) {
			e.reportRenewals(batch, outcome)
		}
	})
}

func (e *Engine) reportRenewals(batch []watchdog.Renewal[*grant], outcome store.Renewed) {
	if outcome.Err != nil && !outcome.MetOutage() {
		e.warn("leash could not renew locks, and tries again while their leases last",
			zap.String("first", batch[outcome.Which[0]].Value.name), zap.Int("locks", len(outcome.Which)), zap.Error(outcome.Err))
	}
	if e.config.Observer == nil {
		return
	}
	took := time.Since(outcome.Sent)
	e.reports.start(func() {
		for n, i := range outcome.Which {
			g, err := batch[i].Value, outcome.Err
			if outcome.Gone[n] != nil {
				err = errs.ErrLost
			}
			e.config.Observer(context.Background(), event.Event{Op: event.Renew, Kind: g.kind.Name, Name: g.name, Start: outcome.Sent, Duration: took, Err: err})
		}
	})
}
