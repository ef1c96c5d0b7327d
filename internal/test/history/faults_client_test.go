package history

import (
	"context"
	"slices"
	"time"

	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// clientFault troubles one process or its network, and reports whether it struck. None harms Redis's data.
type clientFault struct {
	name   string
	inject func(*process, dice) bool
}

var clientFaults = []clientFault{
	{"delay", func(p *process, d dice) bool {
		delay := d.between(lease/20, lease)
		p.eachPath(func(proxy *redistest.Proxy) { proxy.SetDelay(delay) })
		time.Sleep(d.between(lease, 3*lease))
		p.eachPath(func(proxy *redistest.Proxy) { proxy.SetDelay(0) })
		return true
	}},
	{"black hole", func(p *process, d dice) bool {
		p.eachPath((*redistest.Proxy).BlackHole)
		time.Sleep(d.outage())
		if d.oneIn(2) {
			p.cut() // what was held is lost, rather than late
		}
		p.eachPath((*redistest.Proxy).Heal)
		return true
	}},
	{"cut", func(p *process, _ dice) bool { p.cut(); return true }},
	{"crashed client", func(p *process, _ dice) bool { p.crash(); return true }},
	{"dropped request", func(p *process, d dice) bool { return fired(p.busyPath(d).DropRequest(pick(d, prey))) }},
	{"dropped reply", func(p *process, d dice) bool { return fired(p.busyPath(d).DropReply(pick(d, prey))) }},
	{"dropped reply", func(p *process, d dice) bool { return fired(p.busyPath(d).DropReply(countDown)) }},
	{"held reply", func(p *process, d dice) bool { return detain(p, d, (*redistest.Proxy).HoldReply, false) }},
	{"held request", func(p *process, d dice) bool { return detain(p, d, (*redistest.Proxy).HoldRequest, false) }},
	{"overtaken request", func(p *process, d dice) bool { return detain(p, d, (*redistest.Proxy).HoldRequest, true) }},
}

// countDown is the one script here that must never run twice.
var countDown = scripts.Load("latch/count_down").SHA

// prey is what a trap waits for: any script, or one whose loss or repetition matters most.
var prey = func() []string {
	matches := []string{"EVALSHA", "EVALSHA", "EVALSHA", latchPrefix, idPrefix}
	for _, name := range []string{
		"lock/acquire", "lock/release", "lock/recount", "lock/renew", "mutex/acquire", "mutex/release",
		"readwrite/read_release", "readwrite/write_release", "semaphore/acquire", "semaphore/release",
		"once/acquire", "once/release", "election/acquire", "election/release", "ratelimit/take",
	} {
		matches = append(matches, scripts.Load(name).SHA)
	}
	return append(matches, combinedScripts...)
}()

func (r *round) troubleClient(ctx context.Context, p *process) {
	cards := deck[clientFault]{dice: r.dice(p.name, "faults"), cards: clientFaults}
	for i := 0; pause(ctx, cards.dice.between(lease/5, 5*lease)); i++ {
		fault, began := cards.deal(), r.record.now()
		if fault.inject(p, r.dice(p.name, "fault", i)) {
			r.noteFault(fault.name, p.name, harmless, began)
		}
	}
}

// detain stops a request or reply for a while. After a cut, a retry on a new connection gets ahead of it.
func detain(p *process, d dice, trap func(*redistest.Proxy, string) (<-chan struct{}, func()), cut bool) bool {
	proxy := p.busyPath(d)
	held, release := trap(proxy, pick(d, prey))
	defer release()
	if !fired(held) {
		return false
	}
	if cut {
		proxy.Cut()
	}
	time.Sleep(d.outage())
	return true
}

func fired(trap <-chan struct{}) bool {
	select {
	case <-trap:
		return true
	case <-time.After(lease):
		return false
	}
}

func (p *process) eachPath(do func(*redistest.Proxy)) {
	for _, path := range p.paths {
		do(path.Proxy)
	}
}

// busyPath prefers a path that carries scripts just now: a trap in front of a replica would catch nothing.
func (p *process) busyPath(d dice) *redistest.Proxy {
	order := d.Perm(len(p.paths))
	before := make([]int, len(p.paths))
	for i, path := range p.paths {
		before[i] = path.scripts()
	}
	time.Sleep(pace)
	busy := slices.IndexFunc(order, func(i int) bool { return p.paths[i].scripts() > before[i] })
	return p.paths[order[max(busy, 0)]].Proxy
}
