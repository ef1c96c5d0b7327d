//go:build interop

package interop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

// With a quota for each buyer, the two sides want more than there is, but neither can buy it all.
const items, buyers, quota = 1000, 6, 125

// Buyers read the stock and then write it, so any overlap sells an item twice.
func flashSale(s *scene) {
	stockName := s.name + ":stock"
	clients := []*leash.Client{s.client(), s.client()}
	stock := clients[0].GetAtomicLong(stockName)
	s.check(stock.Set(s.ctx, items))

	// The doors open when both sides are waiting.
	doors := s.lock(s.client().GetLock(s.name))
	theirs := []call{s.parkJava(s.java(), lockChannel, "buy", s.name, stockName, quota)}
	for len(theirs) < buyers {
		theirs = append(theirs, s.java().start("buy", s.name, stockName, quota))
	}
	var goSold atomic.Int64
	var failures [buyers]error
	var buying sync.WaitGroup
	defer buying.Wait()
	for i := range buyers {
		buying.Go(func() { failures[i] = buy(s.ctx, clients[i%len(clients)], s.name, stockName, &goSold) })
	}
	redistest.Eventually(s.T, "Go's buyers to queue", func() bool { return s.goWaiters() == len(clients) })
	s.check(doors.Unlock())

	var javaSold int64
	for _, buyer := range theirs {
		javaSold += s.number(buyer.wait())
	}
	buying.Wait()
	s.check(errors.Join(failures[:]...))
	if goSold.Load()+javaSold != items {
		s.Fatalf("Go sold %d and Java %d, of %d items", goSold.Load(), javaSold, items)
	}
	expect(s, int64(0))(stock.Get(s.ctx))
}

func buy(ctx context.Context, client *leash.Client, lockName, stockName string, sold *atomic.Int64) error {
	soldOut := errors.New("sold out")
	stock := client.GetAtomicLong(stockName)
	for range quota {
		err := client.GetLock(lockName).Do(ctx, func(ctx context.Context) error {
			left, err := stock.Get(ctx)
			if err != nil {
				return err
			}
			if left <= 0 {
				return soldOut
			}
			sold.Add(1)
			return stock.Set(ctx, left-1)
		})
		if errors.Is(err, soldOut) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
