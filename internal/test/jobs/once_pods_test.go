package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	cronPods, periods = 5, 10
	period            = 200 * time.Millisecond
	mostSkew          = 400 * time.Millisecond
	// fatalPeriod is the one in whose run a pod is killed.
	fatalPeriod = 1
)

func nameOf(period int64) string {
	if period == fatalPeriod {
		return name
	}
	return fmt.Sprint(name, ":", period)
}

// beCron is told when its timer first fires.
func beCron(p *self) error {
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

func beStuck(p *self) error {
	return errorOf(p.client.GetOnce(nameOf(fatalPeriod), time.Hour).Do(context.Background(), func(context.Context) ([]byte, error) {
		p.tell(report{What: "stuck"})
		<-p.input
		return nil, errors.New("the test has gone")
	}))
}

func testCron(s *scene) {
	f := &fleet{scene: s}
	var pods []*pod
	for i := range cronPods {
		pods = append(pods, f.launch("cron", fmt.Sprint("pod ", i), time.Hour, nil))
	}
	victim := f.launch("stuck", "victim", shortLease, nil)
	f.awaitReports("ready", cronPods)
	f.awaitReports("stuck", 1)
	now := time.Now()
	for i, p := range pods {
		s.is(json.NewEncoder(p.input).Encode(now.Add(mostSkew*time.Duration(i)/(cronPods-1))), nil)
	}
	inFatalPeriod := func(r report) bool { return r.Number == fatalPeriod }
	s.eventually("all to wait for the victim", func() bool {
		return s.queued() == cronPods || slices.ContainsFunc(f.heard("ran"), inFatalPeriod) // a busy machine can cost it its lease
	})
	victim.kill()
	f.awaitReports("got", cronPods*periods)
	for _, p := range pods {
		f.shutDown(p)
	}

	runners := map[int64]string{}
	for _, r := range f.heard("ran") {
		if first := runners[r.Number]; first != "" {
			s.Errorf("period %d ran in %s and in %s", r.Number, first, r.Pod)
		}
		runners[r.Number] = r.Pod
	}
	if len(runners) != periods {
		s.Errorf("the periods that ran are %v", runners)
	}
	for _, r := range f.heard("got") {
		if r.Text != runners[r.Number] {
			s.Errorf("%s got %q for period %d, which ran in %s", r.Pod, r.Text, r.Number, runners[r.Number])
		}
	}
}
