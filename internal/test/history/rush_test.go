package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

const (
	rushName   = "rush"
	rushLength = time.Second
	rushRTT    = 10 * time.Millisecond
	// arrivalGap is the mean at each client. With saleTime of work, that is three times what a lock can serve.
	arrivalGap = 10 * time.Millisecond
	saleTime   = 10 * time.Millisecond
	// sluggish is a round trip so slow that a client may fairly have taken Redis for silent.
	sluggish = 6 * rushRTT
)

// rushKinds are the exclusive kinds that take one name, and whose tokens follow the clock, as the checker expects.
// One hold fills a semaphore of the table, so the rush has a larger one in their place.
var rushKinds = append(
	Kinds(Exclusive, InPrefix, func(k Kind) bool { return k.Partner == nil && k.Permits == 0 }),
	Semaphore("semaphore", permits),
)

// rush is an overload while no fault strikes, so that each error can be judged.
type rush struct {
	*round
	kind Kind
	want request

	// Added to through the record.
	sales, stalls []span
	untrue        []refusal
}

type refusal struct {
	err  error
	call span
}

// overload uses clients of its own, because a trap may still be armed on the others' paths.
func (r *round) overload() {
	k := pick(r.dice("rush"), rushKinds)
	want := request{kind: "rushed " + k.Name, names: []string{rushName}, fenced: k.Fenced, permits: k.Permits}
	s := &rush{round: r, kind: k, want: want}
	for _, p := range r.shops {
		p.crash() // a new client knows today's masters
		r.eventually(p.name+" connecting", func(ctx context.Context) error { return k.Do(ctx, p.client(), rushName, Nothing) })
		p.eachPath(func(proxy *redistest.Proxy) { proxy.SetDelay(rushRTT) })
		defer p.eachPath(func(proxy *redistest.Proxy) { proxy.SetDelay(0) })
	}
	began := r.record.now()
	watching, stop := context.WithCancel(context.Background())
	var buyers, witnesses sync.WaitGroup
	for _, p := range r.shops {
		witnesses.Go(func() { s.witness(watching, p) })
		buyers.Go(func() {
			// Arrivals keep to their schedule, however the earlier ones fare.
			d := r.dice(p.name, "rush")
			for due := began; due < began+rushLength; due += d.between(0, 2*arrivalGap) {
				time.Sleep(due - r.record.now())
				limit, byDeadline := d.between(15*rushRTT, 30*rushRTT), d.oneIn(2)
				buyers.Go(func() { s.buy(p, limit, byDeadline) })
			}
		})
	}
	buyers.Wait()
	stop()
	witnesses.Wait()
	s.judge(span{began + rushLength/2, began + rushLength})
}

// witness notes when the lock's server is slow to answer, as on a busy machine.
func (s *rush) witness(ctx context.Context, p *process) {
	counter := p.client().GetAtomicLong("{" + rushName + "}")
	for ctx.Err() == nil {
		asked := s.record.now()
		_, err := counter.Get(ctx)
		if call := s.record.since(asked); err != nil && ctx.Err() == nil || call.to-call.from > sluggish {
			add(s.record, &s.stalls, call)
		}
	}
}

func (s *rush) buy(p *process, limit time.Duration, byDeadline bool) {
	ctx, options := context.Background(), []leash.LockOption{leash.MaxWait(limit)}
	isTrue := func(err error) bool { return errors.Is(err, leash.ErrNotAcquired) }
	if byDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
		options, isTrue = nil, func(err error) bool { return err == context.DeadlineExceeded } //nolint:errorlint // it must be bare
	}
	h := s.watch(s.want, p.name, nil)
	var err error
	h.Hold, err = s.kind.Get(p.client(), rushName, options...).Lock(ctx)
	call := s.record.since(h.called)
	switch {
	case s.succeeded(h.want.kind, err):
		add(s.record, &s.sales, call)
		h.keep(saleTime * time.Duration(h.claim.permits))
		h.release()
	case !isTrue(err) && !errors.Is(err, leash.ErrNotReplicated):
		add(s.record, &s.untrue, refusal{err, call})
	}
}

func (s *rush) judge(secondHalf span) {
	stalled := func(during span) bool { return slices.ContainsFunc(s.stalls, during.overlaps) }
	untrue := slices.DeleteFunc(s.untrue, func(r refusal) bool { return stalled(r.call) })
	if len(untrue) > 0 {
		s.record.complain(outcomes, "%d calls for a %s got a false error while Redis was answering, as at %v: %v",
			len(untrue), s.want.kind, untrue[0].call, untrue[0].err)
	}
	served := slices.ContainsFunc(s.sales, func(call span) bool { return secondHalf.overlaps(span{call.to, call.to}) })
	if !served && len(s.stalls) == 0 {
		s.record.complain(liveness, "a %s served nobody during %v", s.want.kind, secondHalf)
	}
}
