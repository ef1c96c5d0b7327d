package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/leash/leash"
)

// stock is how many there are of each item.
const stock = 3

var errSoldOut = errors.New("sold out")

type shop struct {
	client *leash.Client
	log    *slog.Logger
}

func (s *shop) buy(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	switch sale, err := s.sell(ctx, r.PathValue("item")); {
	case err == nil, errors.Is(err, leash.ErrLostAfterSuccess): // the sale stands, so the buyer must not try again
		_, _ = fmt.Fprintln(w, "sale", sale) //nolint:gosec // a number, and no text of the buyer's
	case errors.Is(err, errSoldOut):
		http.Error(w, "sold out", http.StatusGone)
	case errors.Is(err, leash.ErrNotAcquired):
		http.Error(w, "too many buyers", http.StatusTooManyRequests)
	default:
		s.log.ErrorContext(ctx, "a sale failed", "error", err)
		http.Error(w, "unavailable", http.StatusServiceUnavailable)
	}
}

// sell reads and then writes, which is safe only under the lock. The counter stands for a row in your database.
func (s *shop) sell(ctx context.Context, item string) (sale int64, err error) {
	err = s.client.GetLock("stock:"+item, leash.MaxWait(2*time.Second)).Do(ctx, func(ctx context.Context) error {
		row := s.client.GetAtomicLong("sold:" + item)
		sold, err := row.Get(ctx)
		if err != nil {
			return err
		}
		if sold >= stock {
			return errSoldOut
		}
		sale, err = s.client.GetIDGenerator("sales").Next(ctx)
		if err != nil {
			return err
		}
		return row.Set(ctx, sold+1)
	})
	return sale, err
}

// ready gives Ping a deadline, as it would otherwise keep trying through an outage.
func (s *shop) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if s.client.Ping(ctx) != nil {
		http.Error(w, "Redis does not answer", http.StatusServiceUnavailable)
	}
}
