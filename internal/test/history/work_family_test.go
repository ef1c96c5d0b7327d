package history

import (
	"context"

	"github.com/leash/leash"
)

const (
	weightedName = "weighted"
	largerTotal  = 4
)

// useWeights mixes two totals. Only the larger can be checked: another hold may enter between a grant and its record.
func (w *worker) useWeights(ctx context.Context) {
	k, total := 1+w.dice.IntN(largerTotal-1), largerTotal-1
	want := request{kind: "weighted semaphore", names: []string{weightedName}, permits: largerTotal, extra: k - 1}
	options := []leash.LockOption{leash.Permits(k)}
	if w.dice.oneIn(2) {
		want.kind, total, options = "resizable semaphore", largerTotal, append(options, leash.Resizable())
	}
	lock := w.process.client().GetSemaphore(weightedName, total, append(options, w.vary(&want, false)...)...)
	w.take(ctx, lock, want, nil, w.stay)
}

// downgrade records the read as live from the write's last moment, so that a writer in between would show.
func (w *worker) downgrade(write *watched) {
	write.sample()
	hold, err := write.Downgrade()
	write.noteClaims()
	write.Hold = nil
	if !w.succeeded("downgrade", err) {
		return
	}
	read := w.watch(request{kind: "downgraded lock", names: write.want.names, shared: true}, write.client, nil)
	read.Hold, read.claim.family, read.claim.long = hold, write.claim.family, write.claim.long
	if read.sample() {
		read.claim.live.from = write.claim.live.to
		w.stay(read)
	}
	read.release()
}
