package singleton

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// childConfig is a child process's one argument, as JSON.
type childConfig struct {
	ID, URL, Prefix string
	Routes          Routes
	Lease           time.Duration
}

// report is a line of a child's output. Processes share no clock but the wall's.
type report struct {
	Child, What string
	Number      int64 // a period or a term
	Text        string
	At          time.Time
}

// child is a child process's view of itself.
type child struct {
	childConfig
	client *leash.Client
	input  chan time.Time
}

// tell is safe for concurrent use, because it makes one short write.
func (p *child) tell(r report) {
	r.Child = p.ID
	_ = json.NewEncoder(os.Stdout).Encode(r) // it fails only if the test has gone
}

// asChild gives a role its client, which shuts down when the process's input ends.
func asChild(role func(*child) error) func([]string) error {
	return func(args []string) error {
		p := &child{input: make(chan time.Time, 1)}
		err := json.Unmarshal([]byte(args[0]), &p.childConfig)
		if err == nil {
			p.client, err = Open(p.URL, p.Routes.Dialer(), leash.WithKeyPrefix(p.Prefix), leash.WithLease(p.Lease),
				leash.WithOutageTimeout(time.Minute), leash.WithLogger(nil))
		}
		if err != nil {
			return err
		}
		stopped := Go(func() error {
			for lines, at := json.NewDecoder(os.Stdin), (time.Time{}); lines.Decode(&at) == nil; {
				p.input <- at
			}
			close(p.input)
			return p.client.Shutdown(context.Background())
		})
		if err := role(p); err != nil {
			return err
		}
		return <-stopped
	}
}

// fleet is a test's child processes, and all that they have reported.
type fleet struct {
	f         *Fixture
	processes []*Process
	reports   []report
}

func (c *fleet) launch(role, id string, lease time.Duration, n Network) *Process {
	c.f.Helper()
	config, err := json.Marshal(childConfig{id, c.f.URL, c.f.Prefix, n.Routes(), lease})
	c.f.OK(err)
	p := Spawn(c.f, role, string(config))
	c.processes = append(c.processes, p)
	return p
}

func (c *fleet) shutDown(p *Process) {
	c.f.Helper()
	c.f.OK(p.Input.Close())
	c.f.OK(Receive(c.f, Go(p.Wait)))
}

// heard returns the reports of one sort so far. Each child's are in their order.
func (c *fleet) heard(what string) []report {
	for _, p := range c.processes {
		for len(p.Lines) > 0 {
			var r report
			c.f.OK(json.Unmarshal([]byte(<-p.Lines), &r))
			c.reports = append(c.reports, r)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.reports), func(r report) bool { return r.What != what })
}

func (c *fleet) awaitReports(what string, count int) {
	c.f.Helper()
	c.f.Eventually("the children to report "+what, func() bool { return len(c.heard(what)) >= count })
}

const (
	cronProcesses, periods = 5, 10
	period                 = 200 * time.Millisecond
	mostSkew               = 400 * time.Millisecond
	// fatalPeriod is the one in whose run a process is killed.
	fatalPeriod = 1
)

func nameOf(period int64) string {
	if period == fatalPeriod {
		return name
	}
	return fmt.Sprint(name, ":", period)
}

// beCron is told when its timer first fires.
func beCron(p *child) error {
	p.tell(report{What: "ready"})
	first, failures := <-p.input, make([]error, periods)
	var ticks sync.WaitGroup
	for i := range int64(periods) {
		time.Sleep(time.Until(first.Add(time.Duration(i) * period)))
		ticks.Go(func() {
			result, err := p.client.GetOnce(nameOf(i), time.Hour).Do(context.Background(), func(context.Context) ([]byte, error) {
				time.Sleep(5 * time.Millisecond)
				p.tell(report{What: "ran", Number: i})
				return []byte(p.ID), nil
			})
			failures[i] = err
			p.tell(report{What: "got", Number: i, Text: string(result)})
		})
	}
	ticks.Wait()
	return errors.Join(failures...)
}

func beStuck(p *child) error {
	return ErrorOf(p.client.GetOnce(nameOf(fatalPeriod), time.Hour).Do(context.Background(), func(context.Context) ([]byte, error) {
		p.tell(report{What: "stuck"})
		<-p.input
		return nil, errors.New("the test has gone")
	}))
}

func testCron(f *Fixture) {
	children := &fleet{f: f}
	var processes []*Process
	for i := range cronProcesses {
		processes = append(processes, children.launch("cron", fmt.Sprint("process ", i), time.Hour, nil))
	}
	victim := children.launch("stuck", "victim", briefLease, nil)
	children.awaitReports("ready", cronProcesses)
	children.awaitReports("stuck", 1)
	now := time.Now()
	for i, p := range processes {
		f.OK(json.NewEncoder(p.Input).Encode(now.Add(mostSkew * time.Duration(i) / (cronProcesses - 1))))
	}
	inFatalPeriod := func(r report) bool { return r.Number == fatalPeriod }
	f.Eventually("all to wait for the victim", func() bool {
		return f.Queued() == cronProcesses || slices.ContainsFunc(children.heard("ran"), inFatalPeriod) // a busy machine can cost it its lease
	})
	victim.Kill()
	children.awaitReports("got", cronProcesses*periods)
	for _, p := range processes {
		children.shutDown(p)
	}

	runners := map[int64]string{}
	for _, r := range children.heard("ran") {
		if first := runners[r.Number]; first != "" {
			f.Errorf("period %d ran in %s and in %s", r.Number, first, r.Child)
		}
		runners[r.Number] = r.Child
	}
	Equal(f, len(runners), periods)
	for _, r := range children.heard("got") {
		if r.Text != runners[r.Number] {
			f.Errorf("%s got %q for period %d, which ran in %s", r.Child, r.Text, r.Number, runners[r.Number])
		}
	}
}

// beCandidate reports instants after which its context was live, so a delay can shorten an office but not stretch it.
func beCandidate(p *child) error {
	office := p.client.GetElection(name, leash.RecheckEvery(100*time.Millisecond)) // so that a lease that ends early in Redis shows
	err := office.Run(context.Background(), p.ID, func(ctx context.Context) error {
		term, ok := leash.Token(ctx, name)
		defer p.tell(report{What: "left", Number: term})
		for now := time.Now(); ok && ctx.Err() == nil; now = time.Now() {
			p.tell(report{What: "leads", Number: term, At: now})
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	if errors.Is(err, leash.ErrClosed) {
		return nil
	}
	return errors.Join(errors.New("Run ended before Shutdown"), err)
}

func testThreeCandidates(f *Fixture) {
	children, w := &fleet{f: f}, watch(f, f.Client())
	processes, networks := map[string]*Process{}, map[string]Network{}
	for _, id := range []string{"a", "b", "c"} {
		networks[id] = f.Network()
		processes[id] = children.launch("candidate", id, briefLease, networks[id])
	}
	var leader election.Leader
	// succession waits until the watcher names another leader, who says so too.
	succession := func() {
		f.Helper()
		last := leader
		for leader.ID == "" || leader.ID == last.ID {
			leader = w.next()
			if leader.ID != "" && leader.Term <= last.Term {
				f.Fatalf("the watcher saw %+v after %+v", leader, last)
			}
		}
		f.Eventually(leader.ID+" to lead", func() bool {
			return slices.ContainsFunc(children.heard("leads"), func(r report) bool { return r.Child == leader.ID && r.Number >= leader.Term })
		})
	}
	// A busy machine may move the office meanwhile. Each fault then still takes a candidate away, and only one is left.
	succession()
	f.AwaitQueue(2)
	processes[leader.ID].Kill()
	delete(processes, leader.ID)

	succession()
	survivor, cutOffIn := leader.ID, leader.Term
	networks[survivor].Each((*redistest.Proxy).BlackHole)
	delete(processes, survivor)

	for succession(); processes[leader.ID] == nil; {
		succession()
	}
	f.Eventually("the leader to step down with no word from Redis", func() bool {
		return slices.ContainsFunc(children.heard("left"), func(r report) bool { return r.Child == survivor && r.Number >= cutOffIn })
	})
	networks[survivor].Each((*redistest.Proxy).Heal)
	children.shutDown(processes[leader.ID])

	for succession(); leader.ID != survivor; {
		succession()
	}
	f.Eventually("the watcher to have the latest term", func() bool {
		reports := children.heard("leads")
		latest := slices.MaxFunc(reports, func(a, b report) int { return a.At.Compare(b.At) })
		return w.latest() == election.Leader{ID: latest.Child, Term: latest.Number}
	})
	checkOffices(f, children.heard("leads"))
}

// checkOffices wants each office to end before the one with the next term begins.
func checkOffices(f *Fixture, reports []report) {
	offices := map[int64][]report{}
	for _, r := range reports {
		offices[r.Number] = append(offices[r.Number], r)
	}
	Between(f, "the number of offices", len(offices), 4, math.MaxInt)
	var last report
	for _, term := range slices.Sorted(maps.Keys(offices)) {
		office := offices[term]
		if !office[0].At.After(last.At) || slices.ContainsFunc(office, func(r report) bool { return r.Child != office[0].Child }) {
			f.Errorf("%+v is shared, or began before %+v", office[0], last)
		}
		last = office[len(office)-1]
	}
}
