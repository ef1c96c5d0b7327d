package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/election"
)

// beCandidate reports instants after which its context was live, so a delay can shorten an office but not stretch it.
func beCandidate(p *self) error {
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

func testThreeCandidates(s *scene) {
	f, w := &fleet{scene: s}, s.watch(s.client())
	pods, networks := map[string]*pod{}, map[string]network{}
	for _, id := range []string{"a", "b", "c"} {
		networks[id] = s.network()
		pods[id] = f.launch("candidate", id, shortLease, networks[id])
	}
	var leader election.Leader
	// succession waits until the watcher names another leader, who says so too.
	succession := func() {
		s.Helper()
		last := leader
		for leader.ID == "" || leader.ID == last.ID {
			if leader = w.next(); leader.ID != "" && leader.Term <= last.Term {
				s.Fatalf("the watcher saw %+v after %+v", leader, last)
			}
		}
		s.eventually(leader.ID+" to lead", func() bool {
			return slices.ContainsFunc(f.heard("leads"), func(r report) bool { return r.Pod == leader.ID && r.Number >= leader.Term })
		})
	}
	// A busy machine may move the office meanwhile. Each fault then still takes a candidate away, and only one is left.
	succession()
	s.awaitQueued(2)
	pods[leader.ID].kill()
	delete(pods, leader.ID)

	succession()
	survivor, cutOffIn := leader.ID, leader.Term
	networks[survivor].blackHole()
	delete(pods, survivor)

	for succession(); pods[leader.ID] == nil; {
		succession()
	}
	s.eventually("the leader to step down with no word from Redis", func() bool {
		return slices.ContainsFunc(f.heard("left"), func(r report) bool { return r.Pod == survivor && r.Number >= cutOffIn })
	})
	networks[survivor].heal()
	f.shutDown(pods[leader.ID])

	for succession(); leader.ID != survivor; {
		succession()
	}
	s.eventually("the watcher to have the latest term", func() bool {
		reports := f.heard("leads")
		latest := slices.MaxFunc(reports, func(a, b report) int { return a.At.Compare(b.At) })
		return w.latest() == election.Leader{ID: latest.Pod, Term: latest.Number}
	})
	s.checkOffices(f.heard("leads"))
}

// checkOffices wants each office to end before the one with the next term begins.
func (s *scene) checkOffices(reports []report) {
	offices := map[int64][]report{}
	for _, r := range reports {
		offices[r.Number] = append(offices[r.Number], r)
	}
	if len(offices) < 4 {
		s.Errorf("there were %d offices", len(offices))
	}
	var last report
	for _, term := range slices.Sorted(maps.Keys(offices)) {
		office := offices[term]
		if !office[0].At.After(last.At) || slices.ContainsFunc(office, func(r report) bool { return r.Pod != office[0].Pod }) {
			s.Errorf("%+v is shared, or began before %+v", office[0], last)
		}
		last = office[len(office)-1]
	}
}
