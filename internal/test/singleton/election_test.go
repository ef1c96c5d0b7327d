package singleton

import (
	"context"
	"errors"
	"iter"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

func TestElection(t *testing.T) {
	onEveryServer(t, Tests{
		"three candidates": testThreeCandidates, "clean stop": testCleanStop, "slow to stop": testOfficeLastsUntilLeadReturns,
		"lead's end": testLeadsEnd, "lost office": testLostOffice, "lost reply": testLostGrant, "outage": testRunOutlastsAnOutage,
		"Close": testClose, "Close, stuck": testCloseWithAStuckLeader, "Watch": testWatch,
		"Watch, woken": testWatcherIsWoken, "Watch, outage": testWatchOutlastsAnOutage,
	})
}

// candidate is a Run in the background.
type candidate struct {
	offices chan context.Context
	ended   <-chan error
	cancel  context.CancelFunc
}

// stand has lead return when its context has ended and linger, unless nil, is closed.
func stand(f *Fixture, c *leash.Client, id string, linger <-chan struct{}) candidate {
	ctx, cancel := context.WithCancel(f.Ctx)
	offices := make(chan context.Context, 100)
	return candidate{offices, Go(func() error {
		return c.GetElection(name).Run(ctx, id, func(ctx context.Context) error {
			offices <- ctx
			<-ctx.Done()
			if linger != nil {
				select {
				case <-linger:
				case <-f.Ctx.Done():
				}
			}
			return errWork // which Run must not return
		})
	}), cancel}
}

// leads waits for the candidate's next office.
func leads(f *Fixture, c candidate, id string) (context.Context, election.Leader) {
	f.Helper()
	ctx := Receive(f, c.offices)
	term, _ := leash.Token(ctx, name)
	return ctx, election.Leader{ID: id, Term: term}
}

func withdraw(f *Fixture, c candidate) {
	f.Helper()
	c.cancel()
	Equal(f, Receive(f, c.ended), context.Canceled) // it must come bare
}

func wantLeader(f *Fixture, c *leash.Client, want election.Leader) {
	f.Helper()
	got, err := c.GetElection(name).Leader(f.Ctx)
	f.OK(err)
	Equal(f, got, want)
}

// watcher is a Watch in the background.
type watcher struct {
	*Fixture
	changes chan election.Leader
	last    atomic.Value
}

func watch(f *Fixture, c *leash.Client) *watcher {
	w := &watcher{Fixture: f, changes: make(chan election.Leader, 1000)}
	ended := Go(func() error {
		for leader, err := range c.GetElection(name).Watch(f.Ctx) {
			if err != nil {
				return err
			}
			w.last.Store(leader)
			w.changes <- leader
		}
		return nil
	})
	f.Cleanup(func() { f.OK(<-ended) })
	return w
}

func (w *watcher) next() election.Leader {
	w.Helper()
	return Receive(w, w.changes)
}

func (w *watcher) latest() any { return w.last.Load() }

func (w *watcher) awaitLeader(want election.Leader) {
	w.Helper()
	for got := w.next(); got != want; {
		got = w.next()
	}
}

func testCleanStop(f *Fixture) {
	successor, w := f.Client(), watch(f, f.Client())
	for how, stop := range map[string]func(*leash.Client, candidate){
		"its context": func(_ *leash.Client, old candidate) { withdraw(f, old) },
		"Shutdown": func(c *leash.Client, old candidate) {
			f.OK(c.Shutdown(f.Ctx))
			f.Is(Receive(f, old.ended), leash.ErrClosed)
		},
	} {
		byMessage(f, "the office, after "+how+",", func() {
			c := f.Client()
			old := stand(f, c, "old", nil)
			_, first := leads(f, old, "old")
			w.awaitLeader(first)
			next := stand(f, successor, "new", nil)
			f.AwaitQueue(1)
			stop(c, old)
			_, second := leads(f, next, "new")
			w.awaitLeader(second)
			Between(f, "the next term", second.Term, first.Term+1, math.MaxInt64)
			withdraw(f, next)
			w.awaitLeader(election.Leader{})
		})
	}
	awaitNoKeys(f)
}

func testOfficeLastsUntilLeadReturns(f *Fixture) {
	other := f.Client()
	for _, want := range []error{context.Canceled, leash.ErrClosed} {
		c, linger := f.Client(), make(chan struct{})
		old := stand(f, c, "old", linger)
		ctx, leader := leads(f, old, "old")
		stopped := Go(func() error {
			if errors.Is(want, leash.ErrClosed) {
				return c.Shutdown(f.Ctx)
			}
			old.cancel()
			return nil
		})
		Receive(f, ctx.Done())
		f.Is(context.Cause(ctx), want)
		next := stand(f, other, "new", nil)
		f.AwaitQueue(1)
		wantLeader(f, other, leader)
		Equal(f, len(old.ended), 0) // Run does not return before lead
		close(linger)
		f.Is(Receive(f, old.ended), want)
		f.OK(Receive(f, stopped))
		leads(f, next, "new")
		withdraw(f, next)
	}
}

func testLeadsEnd(f *Fixture) {
	c, id := f.Client(), strings.Repeat("\x00\xff{ ", 256)
	office := c.GetElection(name)
	f.Is(office.Run(f.Ctx, id, func(ctx context.Context) error {
		term, ok := leash.Token(ctx, name)
		Equal(f, ok, true)
		wantLeader(f, c, election.Leader{ID: id, Term: term})
		f.Is(office.Run(ctx, "nested", Nothing), leash.ErrWouldDeadlock)
		return errWork
	}), errWork)
	wantLeader(f, c, election.Leader{})
	f.OK(office.Run(f.Ctx, id, Nothing))
	wantNoKeys(f)

	defer func() {
		Equal(f, recover(), "boom")
		wantNoKeys(f)
	}()
	_ = office.Run(f.Ctx, id, func(context.Context) error { panic("boom") })
}

func testLostOffice(f *Fixture) {
	linger := make(chan struct{})
	old := stand(f, f.Client(leash.WithLease(briefLease)), "old", linger)
	ctx, first := leads(f, old, "old")
	f.Redis().Do("DEL", f.Key)
	Receive(f, ctx.Done())
	f.Is(context.Cause(ctx), leash.ErrLost)

	next := stand(f, f.Client(), "new", nil)
	_, second := leads(f, next, "new")
	Equal(f, f.Queued(), 0) // Run does not stand again before lead has returned
	close(linger)
	f.AwaitQueue(1)
	wantLeader(f, f.Client(), second)
	withdraw(f, next)
	_, third := leads(f, old, "old")
	if third.Term <= second.Term || second.Term <= first.Term {
		f.Errorf("the leaders were %+v, %+v and %+v", first, second, third)
	}
	withdraw(f, old)
}

func testLostGrant(f *Fixture) {
	n := f.Network()
	c, w := f.ClientBehind(n), watch(f, f.Client())
	f.OK(c.GetElection(name).Run(f.Ctx, "loads the scripts", Nothing))
	proxyOfJob(f, n).HoldReply(SHA("election/acquire"))
	a := stand(f, c, "a", nil)
	seen := w.next()
	for seen.ID != "a" {
		seen = w.next()
	}
	proxyOfJob(f, n).Cut()
	_, leader := leads(f, a, "a")
	Equal(f, leader, seen)
	dropped := proxyOfJob(f, n).DropRequest(SHA("election/release"))
	withdraw(f, a)
	Receive(f, dropped)
	wantNoKeys(f)
}

func testRunOutlastsAnOutage(f *Fixture) {
	n, failures := f.Network(), make(chan error, 1000)
	c := f.ClientBehind(n, leash.WithOutageTimeout(briefLease/2), leash.WithObserver(func(_ context.Context, e leash.Event) {
		if e.Op == "acquire" && e.Kind == "election" && e.Err != nil {
			failures <- e.Err
		}
	}))
	n.Each((*redistest.Proxy).BlackHole)
	a := stand(f, c, "a", nil)
	for range 2 {
		f.Is(Receive(f, failures), leash.ErrUnavailable)
	}
	n.Each((*redistest.Proxy).Heal)
	_, leader := leads(f, a, "a")
	wantLeader(f, f.Client(), leader)
	withdraw(f, a)
}

// testClose tries again if a busy machine takes the half second. The lease is an hour, so only a release frees the office.
func testClose(f *Fixture) {
	for range 10 {
		c := f.Client()
		a := stand(f, c, "a", nil)
		ctx, _ := leads(f, a, "a")
		f.OK(c.Close())
		freed := f.Redis().Int("DEL", f.Key) == 0
		f.Is(context.Cause(ctx), leash.ErrClosed)
		f.Is(Receive(f, a.ended), leash.ErrClosed)
		f.Is(c.GetElection(name).Run(f.Ctx, "a", Nothing), leash.ErrClosed)
		if freed {
			return
		}
	}
	f.Error("Close never freed the office")
}

func testCloseWithAStuckLeader(f *Fixture) {
	c, linger := f.Client(), make(chan struct{})
	a := stand(f, c, "a", linger)
	_, leader := leads(f, a, "a")
	began := time.Now()
	f.OK(Receive(f, Go(c.Close)))
	Between(f, "the time that Close gave lead", time.Since(began), 400*time.Millisecond, Forever)
	wantLeader(f, f.Client(), leader)
	Between(f, "the TTL of the office", f.Redis().Int("PTTL", f.Key), 1, math.MaxInt64)
	close(linger)
	f.Is(Receive(f, a.ended), leash.ErrClosed)
}

func testWatch(f *Fixture) {
	c, watching := f.Client(), f.Client()
	next, stop := iter.Pull2(watching.GetElection(name).Watch(f.Ctx))
	defer stop()
	yields := func(want election.Leader, wantErr error) {
		f.Helper()
		got, err, ok := next()
		f.Is(err, wantErr)
		Equal(f, got, want)
		Equal(f, ok, true)
	}
	yields(election.Leader{}, nil)

	f.Log("a slow reader gets the latest, and a new term of the same leader is a change")
	for range 2 {
		f.OK(c.GetElection(name).Run(f.Ctx, "missed", Nothing))
		a := stand(f, c, "a", nil)
		_, leader := leads(f, a, "a")
		yields(leader, nil)
		withdraw(f, a)
	}
	yields(election.Leader{}, nil)

	f.Log("no message tells of a dead leader")
	dying := stand(f, c, "dying", nil)
	_, leader := leads(f, dying, "dying")
	yields(leader, nil)
	f.Redis().Do("PEXPIRE", f.Key, "200")
	yields(election.Leader{}, nil)
	withdraw(f, dying)

	f.Log("it ends silently with its context, and with an error on Shutdown")
	ctx, cancel := context.WithCancel(f.Ctx)
	defer cancel()
	for _, err := range watching.GetElection(name).Watch(ctx) {
		f.OK(err)
		time.AfterFunc(20*time.Millisecond, cancel)
	}
	stopped := Go(func() error { time.Sleep(20 * time.Millisecond); return watching.Shutdown(f.Ctx) })
	yields(election.Leader{}, leash.ErrClosed)
	_, _, more := next()
	Equal(f, more, false)
	f.OK(Receive(f, stopped))
}

// testWatcherIsWoken lets the watcher fall asleep before each change, which it would otherwise find by looking.
func testWatcherIsWoken(f *Fixture) {
	c, w := f.Client(), watch(f, f.Client())
	byMessage(f, "the news", func() {
		time.Sleep(100 * time.Millisecond)
		a := stand(f, c, "a", nil)
		_, leader := leads(f, a, "a")
		w.awaitLeader(leader)
		time.Sleep(100 * time.Millisecond)
		withdraw(f, a)
		w.awaitLeader(election.Leader{})
	})
}

func testWatchOutlastsAnOutage(f *Fixture) {
	n, c := f.Network(), f.Client()
	next, stop := iter.Pull2(f.ClientBehind(n, leash.WithOutageTimeout(briefLease/2)).GetElection(name).Watch(f.Ctx))
	defer stop()
	// A busy machine can look like one more outage.
	yields := func(want election.Leader) {
		f.Helper()
		got, err, ok := next()
		for errors.Is(err, leash.ErrUnavailable) {
			got, err, ok = next()
		}
		f.OK(err)
		Equal(f, got, want)
		Equal(f, ok, true)
	}
	a := stand(f, c, "a", nil)
	_, leader := leads(f, a, "a")
	yields(leader)

	n.Each((*redistest.Proxy).BlackHole)
	_, err, _ := next()
	f.Is(err, leash.ErrUnavailable)
	n.Each((*redistest.Proxy).Heal)
	yields(leader)
	withdraw(f, a)
	yields(election.Leader{})
}
