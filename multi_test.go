package leash_test

import (
	"context"
	"testing"

	"github.com/leash/leash"
)

func TestMultiLock(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"all or none":                       allOrNone,
			"opposite orders and repeats":       oppositeOrders,
			"a held member breaks no one":       heldMemberBreaksNoOne,
			"losing a member loses the hold":    losingMemberLosesHold,
			"each member has a token and depth": membersHaveTokens,
		})
	})
}

func (f *fixture) members() (a, b, c string) { return f.name + "-a", f.name + "-b", f.name + "-c" }

func allOrNone(f *fixture) {
	a, b, c := f.members()
	client := f.client()
	f.lock(f.ctx, f.client().GetLock(c))
	f.refused(f.ctx, client.GetMultiLock([]string{a, b, c}), leash.ErrNotAcquired)
	f.refused(f.ctx, client.GetMultiLock([]string{a, ""}), leash.ErrInvalid)
	f.ok(f.lock(f.ctx, f.client().GetMultiLock([]string{a, b}, leash.MaxWait(patience/3))).Unlock())
}

func oppositeOrders(f *fixture) {
	a, b, c := f.members()
	f.race(f.ctx,
		f.client().GetMultiLock([]string{a, b, c}),
		f.client().GetMultiLock([]string{c, b, a, c}),
		f.client().GetMultiLock([]string{b, b, a}))
}

// One caller holds b and wants a as well, while another has taken a and waits for b.
func heldMemberBreaksNoOne(f *fixture) {
	a, b, _ := f.members()
	client := f.client()
	held := f.lock(f.ctx, client.GetLock(b))
	rival := begin(f.ctx, f.client().GetMultiLock([]string{a, b}))
	f.name = b
	f.awaitQueue(1)
	both := f.granted(begin(held.Context(), client.GetMultiLock([]string{a, b})))
	equal(f, f.depth(client), 2)
	f.ok(both.Unlock())
	notYet(f, rival)
	f.ok(held.Unlock())
	f.ok(f.granted(rival).Unlock())
}

func losingMemberLosesHold(f *fixture) {
	a, b, _ := f.members()
	client := f.client(leash.WithLease(shortLease))
	hold := f.lock(f.ctx, client.GetMultiLock([]string{a, b}))
	f.nodeOf(b).Do("DEL", b)
	receive(f, hold.Lost())
	f.is(context.Cause(hold.Context()), leash.ErrLost)
	f.refused(hold.Context(), client.GetLock(a), leash.ErrLost)
	f.refused(hold.Context(), client.GetMultiLock([]string{"0", b}), leash.ErrLost)
	f.granted(begin(f.ctx, client.GetLock(a)))
	f.is(hold.Unlock(), leash.ErrLost)
}

func membersHaveTokens(f *fixture) {
	a, b, c := f.members()
	client := f.client()
	hold := f.lock(f.ctx, client.GetMultiLock([]string{a, b}, leash.Fenced()))
	for name, want := range map[string]bool{a: true, b: true, c: false} {
		token, ok := leash.Token(hold.Context(), name)
		equal(f, ok && token > 0, want)
	}
	f.ok(f.lock(hold.Context(), client.GetLock(a)).Unlock())
	f.ok(hold.Unlock())
}
