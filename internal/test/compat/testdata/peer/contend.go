package peer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
)

// What precedes a lock's name in the ledger's keys.
const (
	// Sold is a counter that each exclusive turn reads, and then writes one higher.
	Sold = "sold:"
	// Turns is a list of "label kind token", in the order of the turns.
	Turns  = "turns:"
	inside = "inside:"
)

// work is long enough for an intruder to show.
const work = time.Millisecond

// Exclusive reports whether a holder must be alone.
func (l Lock) Exclusive() bool { return l.Kind != "read" && l.Permits <= 1 }

// contend is one caller, who takes turns until the request is cancelled.
func (p *Peer) contend(ctx context.Context, r Request) (Reply, error) {
	ctx, importErr := p.Client.Import(ctx, r.Import)
	locker, err := p.locker(r.Lock)
	for err = errors.Join(importErr, err); err == nil; {
		err = locker.Do(ctx, func(held context.Context) error {
			for _, name := range r.Lock.Names {
				token, _ := leash.Token(held, name)
				if held.Err() != nil {
					return context.Cause(held)
				}
				if err := p.turn(r.Lock, name, token); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return Reply{}, err
}

func (p *Peer) turn(l Lock, name string, token int64) error {
	var failure error
	do := func(command string, args ...string) int64 {
		n, err := p.ledger.Do(context.Background(), p.ledger.B().Arbitrary(command).Args(args...).Build()).AsInt64()
		if !rueidis.IsRedisNil(err) {
			failure = errors.Join(failure, err)
		}
		return n
	}
	holders, sold := do("INCR", inside+name), do("GET", Sold+name)
	time.Sleep(work)
	var soldLater int64
	if l.Exclusive() {
		soldLater = do("GETSET", Sold+name, strconv.FormatInt(sold+1, 10))
	} else {
		soldLater = do("GET", Sold+name)
	}
	do("RPUSH", Turns+name, fmt.Sprint(p.label, " ", l.Kind, " ", token))
	do("DECR", inside+name)
	switch {
	case failure != nil:
		return failure
	case soldLater != sold:
		return fmt.Errorf("%s went from %d to %d under a %s", name, sold, soldLater, l.Kind)
	case l.Kind != "read" && holders > int64(max(l.Permits, 1)):
		return fmt.Errorf("%s had %d holders", name, holders)
	}
	return nil
}
