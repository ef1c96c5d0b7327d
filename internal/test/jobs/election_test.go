package jobs

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
)

func TestElection(t *testing.T) {
	t.Parallel()
	onEveryServer(t, map[string]func(*scene){
		"three candidates": testThreeCandidates, "clean stop": testCleanStop, "slow to stop": testOfficeLastsUntilLeadReturns,
		"lead's end": testLeadsEnd, "lost office": testLostOffice, "lost reply": testLostGrant, "outage": testRunOutlastsAnOutage,
		"Close": testClose, "Close, stuck": testCloseWithAStuckLeader, "Watch": testWatch,
		"Watch, woken": testWatcherIsWoken, "Watch, outage": testWatchOutlastsAnOutage,
	})
}

func resigning(context.Context) error { return nil }

// candidate is a Run in the background.
type candidate struct {
	offices chan context.Context
	ended   <-chan error
	cancel  context.CancelFunc
}

// stand has lead return when its context has ended and linger, unless nil, is closed.
func (s *scene) stand(c *leash.Client, id string, linger <-chan struct{}) candidate {
	ctx, cancel := context.WithCancel(s.ctx)
	offices := make(chan context.Context, 100)
	return candidate{offices, start(func() error {
		return c.GetElection(name).Run(ctx, id, func(ctx context.Context) error {
			offices <- ctx
			if <-ctx.Done(); linger != nil {
				select {
				case <-linger:
				case <-s.ctx.Done():
				}
			}
			return errWork // which Run must not return
		})
	}), cancel}
}

// leads waits for the candidate's next office.
func (s *scene) leads(c candidate, id string) (context.Context, election.Leader) {
	s.Helper()
	ctx := await(s, id+" to lead", c.offices)
	term, _ := leash.Token(ctx, name)
	return ctx, election.Leader{ID: id, Term: term}
}

func (s *scene) withdraw(c candidate) {
	s.Helper()
	c.cancel()
	if err := await(s, "Run's end", c.ended); err != context.Canceled { //nolint:errorlint // it must be bare
		s.Fatalf("Run gave %v", err)
	}
}

func (s *scene) wantLeader(c *leash.Client, want election.Leader) {
	s.Helper()
	got, err := c.GetElection(name).Leader(s.ctx)
	if s.is(err, nil); got != want {
		s.Fatalf("the leader is %+v, want %+v", got, want)
	}
}

// watcher is a Watch in the background.
type watcher struct {
	*scene
	changes chan election.Leader
	last    atomic.Value
}

func (s *scene) watch(c *leash.Client) *watcher {
	w := &watcher{scene: s, changes: make(chan election.Leader, 1000)}
	ended := start(func() error {
		for leader, err := range c.GetElection(name).Watch(s.ctx) {
			if err != nil {
				return err
			}
			w.last.Store(leader)
			w.changes <- leader
		}
		return nil
	})
	s.Cleanup(func() { s.is(<-ended, nil) })
	return w
}

func (w *watcher) next() election.Leader {
	w.Helper()
	return await(w.scene, "a change of leader", w.changes)
}

func (w *watcher) latest() any { return w.last.Load() }

func (w *watcher) awaitLeader(want election.Leader) {
	w.Helper()
	for got := w.next(); got != want; {
		got = w.next()
	}
}

func testCleanStop(s *scene) {
	heir, w := s.client(), s.watch(s.client())
	for how, stop := range map[string]func(*leash.Client, candidate){
		"its context": func(_ *leash.Client, old candidate) { s.withdraw(old) },
		"Shutdown": func(c *leash.Client, old candidate) {
			s.is(c.Shutdown(s.ctx), nil)
			s.is(await(s, "Run's end", old.ended), leash.ErrClosed)
		},
	} {
		s.byMessage("the office, after "+how+",", func() {
			c := s.client()
			old := s.stand(c, "old", nil)
			_, first := s.leads(old, "old")
			w.awaitLeader(first)
			next := s.stand(heir, "new", nil)
			s.awaitQueued(1)
			stop(c, old)
			_, second := s.leads(next, "new")
			if w.awaitLeader(second); second.Term <= first.Term {
				s.Fatalf("%+v follows %+v", second, first)
			}
			s.withdraw(next)
			w.awaitLeader(election.Leader{})
		})
	}
	s.awaitNoKeys()
}

func testOfficeLastsUntilLeadReturns(s *scene) {
	other := s.client()
	for _, want := range []error{context.Canceled, leash.ErrClosed} {
		c, linger := s.client(), make(chan struct{})
		old := s.stand(c, "old", linger)
		ctx, leader := s.leads(old, "old")
		stopped := start(func() error {
			if errors.Is(want, leash.ErrClosed) {
				return c.Shutdown(s.ctx)
			}
			old.cancel()
			return nil
		})
		await(s, "lead's context to end", ctx.Done())
		s.is(context.Cause(ctx), want)
		next := s.stand(other, "new", nil)
		s.awaitQueued(1)
		if s.wantLeader(other, leader); len(old.ended) > 0 {
			s.Fatal("Run returned before lead")
		}
		close(linger)
		s.is(await(s, "Run's end", old.ended), want)
		s.is(await(s, "the stop", stopped), nil)
		s.leads(next, "new")
		s.withdraw(next)
	}
}

func testLeadsEnd(s *scene) {
	c, id := s.client(), strings.Repeat("\x00\xff{ ", 256)
	office := c.GetElection(name)
	s.is(office.Run(s.ctx, id, func(ctx context.Context) error {
		term, ok := leash.Token(ctx, name)
		if !ok {
			s.Error("the leader has no token")
		}
		s.wantLeader(c, election.Leader{ID: id, Term: term})
		s.is(office.Run(ctx, "nested", resigning), leash.ErrWouldDeadlock)
		return errWork
	}), errWork)
	s.wantLeader(c, election.Leader{})
	s.is(office.Run(s.ctx, id, resigning), nil)
	s.wantNoKeys()

	defer func() {
		if cause := recover(); cause != "boom" {
			s.Errorf("the panic is %v", cause)
		}
		s.wantNoKeys()
	}()
	_ = office.Run(s.ctx, id, func(context.Context) error { panic("boom") })
}

func testLostOffice(s *scene) {
	linger := make(chan struct{})
	old := s.stand(s.client(leash.WithLease(shortLease)), "old", linger)
	ctx, first := s.leads(old, "old")
	s.redis.Do("DEL", s.key)
	await(s, "lead's context to end", ctx.Done())
	s.is(context.Cause(ctx), leash.ErrLost)

	next := s.stand(s.client(), "new", nil)
	_, second := s.leads(next, "new")
	if s.queued() > 0 {
		s.Error("Run stands again before lead has returned")
	}
	close(linger)
	s.awaitQueued(1)
	s.wantLeader(s.client(), second)
	s.withdraw(next)
	if _, third := s.leads(old, "old"); third.Term <= second.Term || second.Term <= first.Term {
		s.Errorf("the leaders were %+v, %+v and %+v", first, second, third)
	}
	s.withdraw(old)
}

func testLostGrant(s *scene) {
	n := s.network()
	c, w := s.clientBehind(n), s.watch(s.client())
	s.is(c.GetElection(name).Run(s.ctx, "loads the scripts", resigning), nil)
	s.toJob(n).HoldReply(sha("election/acquire"))
	a := s.stand(c, "a", nil)
	seen := w.next()
	for seen.ID != "a" {
		seen = w.next()
	}
	s.toJob(n).Cut()
	if _, leader := s.leads(a, "a"); leader != seen {
		s.Errorf("the watcher saw %+v, but %+v leads", seen, leader)
	}
	dropped := s.toJob(n).DropRequest(sha("election/release"))
	s.withdraw(a)
	await(s, "the trap", dropped)
	s.wantNoKeys()
}

func testRunOutlastsAnOutage(s *scene) {
	n, failures := s.network(), make(chan error, 1000)
	c := s.clientBehind(n, leash.WithOutageTimeout(shortLease/2), leash.WithObserver(func(_ context.Context, e leash.Event) {
		if e.Op == "acquire" && e.Kind == "election" && e.Err != nil {
			failures <- e.Err
		}
	}))
	n.blackHole()
	a := s.stand(c, "a", nil)
	for range 2 {
		s.is(await(s, "an attempt to fail", failures), leash.ErrUnavailable)
	}
	n.heal()
	_, leader := s.leads(a, "a")
	s.wantLeader(s.client(), leader)
	s.withdraw(a)
}

// testClose tries again if a busy machine takes the half second. The lease is an hour, so only a release frees the office.
func testClose(s *scene) {
	for range 10 {
		c := s.client()
		a := s.stand(c, "a", nil)
		ctx, _ := s.leads(a, "a")
		s.is(c.Close(), nil)
		freed := s.redis.Int("DEL", s.key) == 0
		s.is(context.Cause(ctx), leash.ErrClosed)
		s.is(await(s, "Run's end", a.ended), leash.ErrClosed)
		s.is(c.GetElection(name).Run(s.ctx, "a", resigning), leash.ErrClosed)
		if freed {
			return
		}
	}
	s.Error("Close never freed the office")
}

func testCloseWithAStuckLeader(s *scene) {
	c, linger := s.client(), make(chan struct{})
	a := s.stand(c, "a", linger)
	_, leader := s.leads(a, "a")
	began := time.Now()
	s.is(await(s, "Close", start(c.Close)), nil)
	if took := time.Since(began); took < 400*time.Millisecond {
		s.Errorf("Close gave lead only %v", took)
	}
	if s.wantLeader(s.client(), leader); s.redis.Int("PTTL", s.key) <= 0 {
		s.Error("the office will not expire")
	}
	close(linger)
	s.is(await(s, "Run's end", a.ended), leash.ErrClosed)
}

func testWatch(s *scene) {
	c, watching := s.client(), s.client()
	next, stop := iter.Pull2(watching.GetElection(name).Watch(s.ctx))
	defer stop()
	yields := func(want election.Leader, wantErr error) {
		s.Helper()
		got, err, ok := next()
		if s.is(err, wantErr); got != want || !ok {
			s.Fatalf("Watch yielded %+v (%t), want %+v", got, ok, want)
		}
	}
	yields(election.Leader{}, nil)

	s.Log("a slow reader gets the latest, and a new term of the same leader is a change")
	for range 2 {
		s.is(c.GetElection(name).Run(s.ctx, "missed", resigning), nil)
		a := s.stand(c, "a", nil)
		_, leader := s.leads(a, "a")
		yields(leader, nil)
		s.withdraw(a)
	}
	yields(election.Leader{}, nil)

	s.Log("no message tells of a dead leader")
	dying := s.stand(c, "dying", nil)
	_, leader := s.leads(dying, "dying")
	yields(leader, nil)
	s.redis.Do("PEXPIRE", s.key, "200")
	yields(election.Leader{}, nil)
	s.withdraw(dying)

	s.Log("it ends silently with its context, and with an error on Shutdown")
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	for _, err := range watching.GetElection(name).Watch(ctx) {
		s.is(err, nil)
		time.AfterFunc(20*time.Millisecond, cancel)
	}
	stopped := start(func() error { time.Sleep(20 * time.Millisecond); return watching.Shutdown(s.ctx) })
	yields(election.Leader{}, leash.ErrClosed)
	if _, _, more := next(); more {
		s.Error("Watch goes on after ErrClosed")
	}
	s.is(await(s, "Shutdown", stopped), nil)
}

// testWatcherIsWoken lets the watcher fall asleep before each change, which it would otherwise find by looking.
func testWatcherIsWoken(s *scene) {
	c, w := s.client(), s.watch(s.client())
	s.byMessage("the news", func() {
		time.Sleep(100 * time.Millisecond)
		a := s.stand(c, "a", nil)
		_, leader := s.leads(a, "a")
		w.awaitLeader(leader)
		time.Sleep(100 * time.Millisecond)
		s.withdraw(a)
		w.awaitLeader(election.Leader{})
	})
}

func testWatchOutlastsAnOutage(s *scene) {
	n, c := s.network(), s.client()
	next, stop := iter.Pull2(s.clientBehind(n, leash.WithOutageTimeout(shortLease/2)).GetElection(name).Watch(s.ctx))
	defer stop()
	// A busy machine can look like one more outage.
	yields := func(want election.Leader) {
		s.Helper()
		got, err, ok := next()
		for errors.Is(err, leash.ErrUnavailable) {
			got, err, ok = next()
		}
		if s.is(err, nil); got != want || !ok {
			s.Fatalf("Watch yielded %+v (%t), want %+v", got, ok, want)
		}
	}
	a := s.stand(c, "a", nil)
	_, leader := s.leads(a, "a")
	yields(leader)

	n.blackHole()
	_, err, _ := next()
	s.is(err, leash.ErrUnavailable)
	n.heal()
	yields(leader)
	s.withdraw(a)
	yields(election.Leader{})
}
