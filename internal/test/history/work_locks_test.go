package history

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash"
)

const (
	// pace is a worker's mean rest between calls.
	pace       = 140 * time.Millisecond
	permits    = 2
	fixedLease = 3 * lease / 5

	mutexName     = "mutex"
	readWriteName = "read}write{"
	semaphoreName = "semaphore"
)

var (
	reentrantNames = []string{"a", "{a}", "订单 b"}
	lockNames      = append([]string{mutexName, readWriteName, semaphoreName, hotLockName, hotMutexName, officeName}, reentrantNames...)
)

// jobs has one entry for each worker of a process. Two on one name also meet in the Client's own queue.
var jobs = []func(*worker, context.Context){
	(*worker).useLock, (*worker).useLock, (*worker).useLock,
	(*worker).useMutex, (*worker).useMutex,
	(*worker).useReadWrite, (*worker).useReadWrite,
	(*worker).useSemaphore, (*worker).useSemaphore, (*worker).useWeights,
	(*worker).useWholeLease, (*worker).drawIDs,
}

// coordination is more jobs. They stand apart so that a planted bug needs only the workers that it harms.
var coordination = []func(*worker, context.Context){
	(*worker).useOnce, (*worker).useOnce, (*worker).standForElection, (*worker).watchElection, (*worker).useQuota,
}

// worker is one goroutine of a process.
type worker struct {
	*round
	process *process
	dice    dice
}

// request describes a call for a lock to the checker.
type request struct {
	kind    string
	names   []string
	shared  bool
	permits int // 0 means 1
	extra   int // the permits that it takes beyond one
	fenced  bool
	fixed   bool
	tries   bool
	// sure is how long after its attempt the lease must still run. It is 0 where a hold may inherit an older grant.
	sure time.Duration
	way  string // how it re-enters: "nested" or "imported"
}

// vary adds random options to a request.
func (w *worker) vary(want *request, fenceable bool) (options []leash.LockOption) {
	want.fenced = fenceable && w.dice.oneIn(2)
	if want.fenced {
		want.kind, options = "fenced "+want.kind, append(options, leash.Fenced())
	}
	if want.fenced || want.shared || want.permits > 0 {
		want.sure = lease * 8 / 10
	}
	want.fixed = w.dice.oneIn(6)
	if want.fixed {
		want.sure, options = fixedLease*8/10, append(options, leash.FixedLease(fixedLease))
	}
	return append(options, leash.MaxWait(w.dice.between(lease/10, 3*lease)))
}

// take calls for the lock in one of three ways, and runs work if it gets in.
func (w *worker) take(ctx context.Context, lock leash.Locker, want request, parent *watched, work func(*watched)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, keepWaiting := lock.Lock, func() bool { return true }
	switch w.dice.IntN(8) {
	case 0:
		call, want.tries = lock.TryLock, true
	case 1: // often while the request is on its way
		keepWaiting = time.AfterFunc(w.dice.between(0, pick(w.dice, []time.Duration{time.Millisecond, pace})), cancel).Stop
	}
	h := w.watch(want, w.process.name, parent)
	h.claim.long = w.process.fast
	var err error
	h.Hold, err = call(ctx)
	if want.sure > 0 && !want.tries {
		add(w.record, &w.record.waits, wait{h.client, want, w.record.since(h.called), err == nil})
	}
	if !keepWaiting() {
		w.totals.add(faults, "cancelled call", 1)
	}
	if !w.succeeded(want.kind, err) {
		return
	}
	if h.sample() {
		work(h)
	}
	if h.Hold != nil {
		h.release()
	}
}

// stay is mostly brief. Otherwise it outlasts the lease, which must then be renewed or given up in time.
func (w *worker) stay(h *watched) {
	long, brief := w.dice.oneIn(40), w.dice.between(0, 4*poll)
	if h.want.fixed {
		long = w.dice.oneIn(5)
	}
	switch {
	case long:
		h.keep(3 * lease / 2)
	case brief > poll: // the rest leave soon enough to pass a turn
		h.keep(brief)
	}
}

func (w *worker) useLock(ctx context.Context) {
	client, name := w.process.client(), pick(w.dice, reentrantNames)
	want := request{kind: "lock", names: []string{name}}
	var options []leash.LockOption
	switch w.dice.IntN(5) {
	case 0:
		names := []string{name, pick(w.dice, reentrantNames), pick(w.dice, reentrantNames)}
		want = request{kind: "multi-lock", names: slices.Compact(slices.Sorted(slices.Values(names)))}
		lock := client.GetMultiLock(names, w.vary(&want, true)...)
		w.take(ctx, lock, want, nil, w.stay)
		return
	case 1:
		want.kind, options = "fair lock", append(options, leash.Fair())
	}
	lock := client.GetLock(name, append(options, w.vary(&want, true)...)...)
	w.take(ctx, lock, want, nil, func(h *watched) { w.reenter(client, h) })
}

// reenter works under a hold of a reentrant lock, mostly by entering it again.
func (w *worker) reenter(client *leash.Client, h *watched) {
	switch w.dice.IntN(6) {
	case 0:
		w.inPairs(func(w *worker) { w.nest(client, h, 2) })
	case 1:
		w.inPairs(func(w *worker) { w.join(h, w.stay) })
	case 2:
		w.join(h, w.outlive(h))
	case 3:
		inner := request{kind: "nested lock", names: h.want.names, way: "nested"}
		w.take(context.WithoutCancel(h.Context()), client.GetLock(h.want.names[0]), inner, h, w.outlive(h))
	default:
		w.stay(h)
	}
}

func (w *worker) twin() *worker {
	return &worker{round: w.round, process: w.process, dice: newDice(w.dice.Uint64())}
}

// inPairs runs work on two goroutines at once.
func (w *worker) inPairs(work func(*worker)) {
	var pair sync.WaitGroup
	for range 2 {
		twin := w.twin()
		pair.Go(func() { work(twin) })
	}
	pair.Wait()
}

func (w *worker) nest(client *leash.Client, outer *watched, depth int) {
	want := request{kind: "nested lock", names: outer.want.names, way: "nested"}
	w.take(outer.Context(), client.GetLock(want.names[0]), want, outer, func(h *watched) {
		if depth > 1 && w.dice.oneIn(2) {
			w.nest(client, h, depth-1)
		}
		w.stay(h)
	})
}

// join re-enters from any process, with a context that knows nothing of the exporter's.
func (w *worker) join(exporter *watched, work func(*watched)) {
	peers := w.processes
	if w.process.fast {
		peers = w.fast
	}
	callee := &worker{round: w.round, process: pick(w.dice, peers), dice: w.dice}
	client, name := callee.process.client(), exporter.want.names[0]
	exported, err := leash.Export(exporter.Context(), name)
	if !w.succeeded("export", err) {
		return
	}
	ctx, err := client.Import(context.Background(), exported)
	if err != nil {
		w.record.complain(outcomes, "%v", err)
		return
	}
	want := request{kind: "imported lock", names: exporter.want.names, way: "imported"}
	callee.take(ctx, client.GetLock(name, leash.MaxWait(lease)), want, exporter, work)
}

// outlive unlocks the outer hold first. The inner one must still keep strangers out.
func (w *worker) outlive(outer *watched) func(*watched) {
	return func(inner *watched) {
		outer.release()
		outer.Hold = nil
		w.stay(inner)
	}
}

// useWholeLease holds to the very end with a rival waiting, so that any excess over Redis's lease shows.
// The name is this process's own: on a slow network it would seldom win a shared one.
func (w *worker) useWholeLease(ctx context.Context) {
	name := "expiring for " + w.process.name
	want := request{kind: "expiring lock", names: []string{name}, sure: fixedLease * 8 / 10}
	options := []leash.LockOption{leash.FixedLease(fixedLease), leash.MaxWait(2 * lease)}
	rival := &worker{round: w.round, process: pick(w.dice, w.processes), dice: newDice(w.dice.Uint64())}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	w.take(ctx, w.process.client().GetLock(name, options...), want, nil, func(h *watched) {
		waiting.Go(func() {
			rival.take(ctx, rival.process.client().GetLock(name, options...), want, nil, func(*watched) {})
		})
		h.keep(lease)
	})
}

func (w *worker) useMutex(ctx context.Context) {
	want := request{kind: "mutex", names: []string{mutexName}}
	lock := w.process.client().GetMutex(mutexName, w.vary(&want, true)...)
	w.take(ctx, lock, want, nil, w.stay)
}

func (w *worker) useReadWrite(ctx context.Context) {
	want := request{kind: "write lock", names: []string{readWriteName}}
	if !w.dice.oneIn(3) {
		want.kind, want.shared = "read lock", true
	}
	lock := w.process.client().GetReadWriteLock(readWriteName, w.vary(&want, false)...)
	side := lock.WriteLock()
	if want.shared {
		side = lock.ReadLock()
	}
	w.take(ctx, side, want, nil, func(h *watched) {
		if w.dice.oneIn(4) {
			inner := request{kind: "nested read lock", names: want.names, shared: true, way: "nested"}
			w.take(h.Context(), lock.ReadLock(), inner, h, w.stay)
		}
		w.stay(h)
		if !want.shared && w.dice.oneIn(2) {
			w.downgrade(h)
		}
	})
}

func (w *worker) useSemaphore(ctx context.Context) {
	want := request{kind: "semaphore", names: []string{semaphoreName}, permits: permits}
	lock := w.process.client().GetSemaphore(semaphoreName, permits, w.vary(&want, false)...)
	w.take(ctx, lock, want, nil, w.stay)
}
