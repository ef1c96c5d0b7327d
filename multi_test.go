package leash_test

import (
	"context"
	"testing"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMultiLock(t *testing.T) {
	RunOn(t, setups, Tests{
		"all or none":                       allOrNone,
		"opposite orders and repeats":       oppositeOrders,
		"a held member breaks no one":       heldMemberBreaksNoOne,
		"losing a member loses the hold":    losingMemberLosesHold,
		"each member has a token and depth": membersHaveTokens,
	})
}

func membersOf(f *Fixture) (a, b, c string) { return f.Key + "-a", f.Key + "-b", f.Key + "-c" }

func allOrNone(f *Fixture) {
	a, b, c := membersOf(f)
	client := f.Client()
	f.Lock(f.Client().GetLock(c))
	f.Refused(f.Ctx, client.GetMultiLock([]string{a, b, c}), leash.ErrNotAcquired)
	f.Refused(f.Ctx, client.GetMultiLock([]string{a, ""}), leash.ErrInvalid)
	f.OK(f.Lock(f.Client().GetMultiLock([]string{a, b}, leash.MaxWait(Patience/3))).Unlock())
}

func oppositeOrders(f *Fixture) {
	a, b, c := membersOf(f)
	race(f.Ctx, f, f.Client().GetMultiLock([]string{a, b, c}), f.Client().GetMultiLock([]string{c, b, a, c}), f.Client().GetMultiLock([]string{b, b, a}))
}

// One caller holds b and wants a as well, while another has taken a and waits for b.
func heldMemberBreaksNoOne(f *Fixture) {
	a, b, _ := membersOf(f)
	client := f.Client()
	held := f.Lock(client.GetLock(b))
	rival := Begin(f.Ctx, f.Client().GetMultiLock([]string{a, b}))
	f.Key = b
	f.AwaitQueue(1)
	both := f.Granted(Begin(held.Context(), client.GetMultiLock([]string{a, b})))
	Equal(f, depthOf(f, client), 2)
	f.OK(both.Unlock())
	NotYet(f, rival)
	f.HandOver(held, rival)
}

func losingMemberLosesHold(f *Fixture) {
	a, b, _ := membersOf(f)
	client := f.Client(leash.WithLease(ShortLease))
	hold := f.Lock(client.GetMultiLock([]string{a, b}))
	f.NodeOf(b).Do("DEL", b)
	Receive(f, hold.Lost())
	f.Is(context.Cause(hold.Context()), leash.ErrLost)
	f.Refused(hold.Context(), client.GetLock(a), leash.ErrLost)
	f.Refused(hold.Context(), client.GetMultiLock([]string{"0", b}), leash.ErrLost)
	f.Granted(Begin(f.Ctx, client.GetLock(a)))
	f.Is(hold.Unlock(), leash.ErrLost)
}

func membersHaveTokens(f *Fixture) {
	a, b, c := membersOf(f)
	client := f.Client()
	hold := f.Lock(client.GetMultiLock([]string{a, b}, leash.Fenced()))
	for name, want := range map[string]bool{a: true, b: true, c: false} {
		token, ok := leash.Token(hold.Context(), name)
		Equal(f, ok && token > 0, want)
	}
	f.OK(f.Must(client.GetLock(a).Lock(hold.Context())).Unlock())
	f.OK(hold.Unlock())
}
