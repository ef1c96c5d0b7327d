package servers

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/idgen"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestMain(m *testing.M) { Main(m) }

// at is At with the default outage timeout, so that a server which leash takes for a dead one fails the test.
func at(t *testing.T, url string, nodes ...*redistest.Node) *Fixture {
	f := At(t, url, nodes...)
	f.ReportOutages()
	return f
}

// startRewriter returns the address of a proxy that passes each command through rewrite, and hangs up if that gives nil.
func startRewriter(t *testing.T, target string, rewrite func(command []string) []string) string {
	return redistest.Imitate(t, func(conn *redistest.Conn, command redistest.Command) []byte {
		command = rewrite(command)
		if command == nil {
			conn.Forward(target, redistest.Command{"QUIT"})
			return nil
		}
		return conn.Pass(target, command)
	}).Addr
}

// onlyWarning waits for the log's one warning, and returns it with its fields.
func onlyWarning(f *Fixture, logs *observer.ObservedLogs) string {
	f.Helper()
	warnings := func() []observer.LoggedEntry {
		return logs.Filter(func(e observer.LoggedEntry) bool { return e.Level >= zap.WarnLevel }).All()
	}
	f.Eventually("a warning", func() bool { return len(warnings()) > 0 })
	Equal(f, len(warnings()), 1)
	return fmt.Sprint(warnings()[0].Message, warnings()[0].ContextMap())
}

// awkwardNames have braces that put Java's keys for them in other slots.
var awkwardNames = []string{"a", "b", "{tag}c", "d}", "{e", "f{}", "g", "h"}

// handOverEveryKind passes a lock of each kind from one client to another that waits for it.
func handOverEveryKind(f *Fixture, holder, waiter *leash.Client, abilities ...func(Kind) bool) {
	f.Helper()
	for _, k := range Kinds(append(abilities, Exclusive)...) {
		f.HandOver(f.Caller(holder, k, k.Name).Lock(), f.Caller(waiter, k, k.Name).Wait())
	}
}

// keeper is a client that keeps many holds, each of which a rival of another client wants.
type keeper struct {
	f             *Fixture
	client, other *leash.Client
	renewals      *Renewals
	holds         []kept
}

type kept struct {
	names []string
	hold  *leash.Hold
	rival Caller
}

func newKeeper(f *Fixture) *keeper {
	// The lease suits hundreds of holds, each renewed by a call of its own through a proxy in this process.
	client, renewals := f.Renewing(f.URL, 3*LoadLease)
	return &keeper{f: f, client: client, other: f.Client(), renewals: renewals}
}

func (k *keeper) take(kind Kind, name string, opts ...leash.LockOption) {
	k.f.Helper()
	h := kept{[]string{name}, k.f.Caller(k.client, kind, name, opts...).Lock(), k.f.Rival(k.other, kind, name)}
	if kind.Partner != nil {
		h.names, h.rival = append(h.names, kind.Partner(name)), k.f.Caller(k.other, LockKind, kind.Partner(name))
	}
	k.holds = append(k.holds, h)
}

// takeEveryKind takes each of the names once for each kind, and once more with a token if the kind has that option.
// The table's multi-locks have two members, so it takes one of three as well.
func (k *keeper) takeEveryKind(names []string) {
	k.f.Helper()
	for _, kind := range Kinds(Lockable, Independent) {
		for _, name := range names {
			k.take(kind, kind.Name+name)
			if kind.Fenceable {
				k.take(kind, "with a token "+kind.Name+name, leash.Fenced())
			}
		}
	}
	for _, name := range names {
		members := []string{"three" + name, "three" + name + "2", "three" + name + "3"}
		k.holds = append(k.holds, kept{members, k.f.Lock(k.client.GetMultiLock(members)), k.f.Caller(k.other, LockKind, members[2])})
	}
}

// awaitRenewals waits until all holds have been renewed twice more, and allows no failure on the way.
func (k *keeper) awaitRenewals() {
	k.f.Helper()
	for range 2 {
		now := time.Now()
		for _, h := range k.holds {
			for _, name := range h.names {
				k.renewals.Await(now, name, h.hold)
			}
		}
	}
	k.f.OK(k.renewals.Failure())
}

// handOver shows that each hold keeps its rival out until it is unlocked.
func (k *keeper) handOver() {
	k.f.Helper()
	var rivals []<-chan Outcome
	for _, h := range k.holds {
		h.rival.IsKeptOut()
		rivals = append(rivals, h.rival.Begin())
		k.f.OK(h.hold.Unlock())
	}
	for _, rival := range rivals {
		k.f.OK(k.f.Granted(rival).Unlock())
	}
}

// everythingWorks uses each kind of lock and sequence, with no option for the server.
func everythingWorks(f *Fixture, names []string) {
	f.Helper()
	k := newKeeper(f)
	k.takeEveryKind(names)
	k.awaitRenewals()
	k.handOver()
	a := f.Client()
	for _, name := range names {
		sequencesWork(f, a, k.other, name)
	}

	latch := a.GetCountDownLatch("latch")
	f.OK(ErrorOf(latch.TrySetCount(f.Ctx, 1)))
	opened := Go(func() error { return k.other.GetCountDownLatch("latch").Wait(f.Ctx) })
	f.OK(latch.CountDown(f.Ctx))
	f.OK(Receive(f, opened))
}

func sequencesWork(f *Fixture, a, b *leash.Client, name string) {
	f.Helper()
	for kind, opts := range map[string][]idgen.Option{
		"plain": nil, "striped": {idgen.Stripes(4), idgen.Block(1)}, "clocked": {idgen.ClockFloor()},
	} {
		// A counter that holds the last ID used is adopted, which takes a second key.
		f.OK(a.GetAtomicLong(kind+name).Set(f.Ctx, 100))
		f.OK(a.GetIDGenerator(kind+name, opts...).AdvanceTo(f.Ctx, 1))
		seen := map[int64]bool{}
		for range 5 {
			for _, c := range []*leash.Client{a, b} {
				id, err := c.GetIDGenerator(kind+name, opts...).Next(f.Ctx)
				f.OK(err)
				Equal(f, id > 100 && !seen[id], true)
				seen[id] = true
			}
		}
	}
	for _, c := range []*leash.Client{a, b} {
		f.OK(ErrorOf(c.GetIDGenerator("new" + name).Next(f.Ctx)))
		f.OK(ErrorOf(c.GetIDGenerator("counted"+name, idgen.Start(1)).Next(f.Ctx)))
	}
	f.OK(ErrorOf(a.GetOrderNumbers("orders" + name).Next(f.Ctx)))
}
