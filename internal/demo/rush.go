package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leash/leash"
)

const (
	rushSeconds = 4
	// A sale holds the lock for checkout, so buyers arrive at four times the lock's rate at least.
	checkout        = 10 * time.Millisecond
	buyersPerSecond = int(4 * time.Second / checkout)
	patience        = time.Second
)

// rush sends more buyers than the lock can serve. They keep coming however long the earlier ones wait.
func (d demo) rush(ctx context.Context) error {
	clients, closeAll, err := d.open(servers)
	if err != nil {
		return err
	}
	defer closeAll()
	d.say("rush", "%d buyers a second, each waiting %v at most; a sale takes %v", buyersPerSecond, patience, checkout)

	var sold, turnedAway atomic.Int64
	buy := func(client *leash.Client) error {
		err := client.GetLock(lockName, leash.MaxWait(patience)).Do(ctx, func(context.Context) error {
			time.Sleep(checkout)
			sold.Add(1)
			return nil
		})
		// A stalled machine or network may leave a buyer without an answer. If that lasts, the rate shows it.
		if errors.Is(err, leash.ErrNotAcquired) || errors.Is(err, leash.ErrUnavailable) {
			turnedAway.Add(1)
			return nil
		}
		return err
	}

	var crowd sync.WaitGroup
	var sales []int64
	failures, start := make([]error, rushSeconds*buyersPerSecond), time.Now()
	for i := 0; i < len(failures) && ctx.Err() == nil; i++ {
		crowd.Go(func() { failures[i] = buy(clients[i%servers]) })
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / time.Duration(buyersPerSecond))))
		if (i+1)%buyersPerSecond == 0 {
			sales = append(sales, sold.Swap(0))
			d.say("", "second %d: %3d sold, %3d turned away", len(sales), sales[len(sales)-1], turnedAway.Swap(0))
		}
	}
	crowd.Wait()
	if err := cmp.Or(ctx.Err(), cmp.Or(failures...)); err != nil {
		return err
	}
	d.say("", "the rest: %3d sold, %3d turned away", sold.Load(), turnedAway.Load())
	return judgeRate(sales)
}

// judgeRate fails if the second half of a rush sold nothing, or less than a third of what the first half did.
// A busy machine takes a dip out of any second. A collapse comes once buyers start to give up, and lasts.
func judgeRate(sales []int64) error {
	var early, late int64
	for second, sold := range sales {
		if second < len(sales)/2 {
			early += sold
		} else {
			late += sold
		}
	}
	if late == 0 || 3*late < early {
		return fmt.Errorf("the lock's rate collapsed in the rush: the sales of each second were %v", sales)
	}
	return nil
}
