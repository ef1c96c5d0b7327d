//go:build interop

package interop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/leash/leash"
)

// With a quota for each buyer, the two sides want more than there is, but neither can buy it all.
const items, buyers, quota = 1000, 6, 125

// Buyers read the stock and then write it, so any overlap sells an item twice.
func flashSale(s *pair) {
	stockName := s.Key + ":stock"
	clients := []*leash.Client{s.Client(), s.Client()}
	stock := clients[0].GetAtomicLong(stockName)
	s.OK(stock.Set(s.Ctx, items))

	// The doors open when both sides are waiting.
	doors := s.Lock(s.Client().GetLock(s.Key))
	theirs := []call{s.parkJava(s.java(), lockChannel, "buy", s.Key, stockName, quota)}
	for len(theirs) < buyers {
		theirs = append(theirs, s.java().start("buy", s.Key, stockName, quota))
	}
	var goSold atomic.Int64
	var failures [buyers]error
	var buying sync.WaitGroup
	defer buying.Wait()
	for i := range buyers {
		buying.Go(func() { failures[i] = buy(s.Ctx, clients[i%len(clients)], s.Key, stockName, &goSold) })
	}
	s.Eventually("Go's buyers to queue", func() bool { return s.Queued() == len(clients) })
	s.OK(doors.Unlock())

	var javaSold int64
	for _, buyer := range theirs {
		javaSold += s.number(buyer.wait())
	}
	buying.Wait()
	s.OK(errors.Join(failures[:]...))
	if goSold.Load()+javaSold != items {
		s.Fatalf("Go sold %d and Java %d, of %d items", goSold.Load(), javaSold, items)
	}
	expect(s, int64(0))(stock.Get(s.Ctx))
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
