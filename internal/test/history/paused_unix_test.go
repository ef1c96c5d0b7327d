//go:build unix

package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/leash/leash"

	. "github.com/leash/leash/internal/test/harness"
)

// sleeper is a client in a child process, which is stopped while it holds a lock.
type sleeper struct{ *Process }

// order has the sleeper take a fenced lock or mutex, and report. If it holds the lock, it then stops
// itself, and reports again after Pause.
type order struct {
	Name  string
	Pause time.Duration
}

type report struct {
	Live       bool
	Token      int64
	Unexpected string
}

func (r *run) startSleeper() *sleeper {
	return &sleeper{Spawn(r.t, "sleeper", r.topology.url, fmt.Sprint(r.topology.acked))}
}

// hear reads the sleeper's next report.
func (s *sleeper) hear(r *report) error { return json.Unmarshal([]byte(<-s.Lines), r) }

// pauseHolds competes for the workers' locks, and pauses by turns for more than the lease and for less.
func (r *round) pauseHolds(ctx context.Context) {
	d := r.dice("sleeper")
	for long := true; pause(ctx, d.between(0, 2*pace)); long = !long {
		o := order{pick(d, append([]string{mutexName}, reentrantNames...)), d.between(lease/10, lease/2)}
		if long {
			o.Pause += lease
		}
		if err := r.pauseHold(o); err != nil {
			r.t.Error("the paused client:", err)
			return
		}
	}
}

func (r *round) pauseHold(o order) error {
	var before, after report
	s, called := r.sleeper, r.record.now()
	if err := errors.Join(json.NewEncoder(s.Input).Encode(o), s.hear(&before)); err != nil {
		return err
	}
	r.totals.add(operations, "paused client's lock", 1)
	if before.Unexpected != "" {
		r.record.complain(outcomes, "the paused client: %s", before.Unexpected)
	}
	if !before.Live {
		return nil
	}
	const who = "fenced lock of the paused client"
	add(r.record, &r.record.draws, draw{"the tokens of " + o.Name, who, before.Token, r.record.since(called), true, true})

	if err := s.awaitStop(); err != nil {
		return err
	}
	stopped := r.record.now()
	time.Sleep(o.Pause)
	frozen := r.record.since(stopped)
	if err := errors.Join(s.Signal(syscall.SIGCONT), s.hear(&after)); err != nil {
		return err
	}
	fault := "paused within the lease"
	if frozen.to-frozen.from > lease {
		fault = "paused past the lease"
		if after.Live {
			r.record.complain(exclusion, "a hold of %s was live after its process was stopped during %v", o.Name, frozen)
		}
	}
	r.noteFault(fault, "the paused client", harmless, stopped)
	if after.Live {
		add(r.record, &r.record.claims, claim{
			resource: o.Name, who: who, family: r.families.Add(1), permits: 1, token: before.Token, live: frozen,
		})
	}
	return nil
}

func (s *sleeper) awaitStop() error {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(s.Pid, &status, syscall.WUNTRACED, nil)
		if !errors.Is(err, syscall.EINTR) {
			return err // if it died instead, its next report fails
		}
	}
}

// beSleeper is the child, which serves orders until they end.
func beSleeper(args []string) error {
	client, err := leash.Open(args[0], clientOptions(args[1] == "true")...)
	orders, reports := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for err == nil {
		var o order
		err = orders.Decode(&o)
		if err == nil {
			err = o.obey(client, reports)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (o order) obey(client *leash.Client, reports *json.Encoder) error {
	options := []leash.LockOption{leash.Fenced(), leash.MaxWait(lease)}
	var lock leash.Locker = client.GetLock(o.Name, options...)
	if o.Name == mutexName {
		lock = client.GetMutex(o.Name, options...)
	}
	hold, err := lock.Lock(context.Background())
	if err != nil {
		if expected(err) != nil {
			return reports.Encode(report{})
		}
		return reports.Encode(report{Unexpected: err.Error()})
	}
	defer func() { _ = hold.Unlock() }() // it is often lost by then
	token, live := leash.Token(hold.Context(), o.Name)
	err = reports.Encode(report{Live: live, Token: token})
	if err != nil || !live {
		return err
	}
	began := time.Now()
	if err := syscall.Kill(os.Getpid(), syscall.SIGSTOP); err != nil {
		return err
	}
	// The signal may take a moment. Spinning, unlike sleeping, gives no timer a head start afterwards.
	for time.Since(began) < o.Pause { //nolint:revive // see above
	}
	return reports.Encode(report{Live: hold.Context().Err() == nil})
}
