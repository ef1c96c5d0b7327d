package leash_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func TestExport(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"A calls B calls A":                callsThereAndBack,
			"importers take turns":             importersTakeTurns,
			"a killed importer costs a wait":   killedImporterCostsOneLease,
			"an importer outlasts its host":    importerOutlastsExporter,
			"the exporter's loss spreads":      exportersLossSpreads,
			"importers do not keep the dead":   importersDoNotKeepDeadExporter,
			"local and remote children":        localAndRemoteChildrenTakeTurns,
			"exports at several depths":        exportsAtSeveralDepths,
			"a mixed crowd of children":        mixedChildrenLoseNoUpdate,
			"a child's place in Redis is lost": childsLossEndsIt,
			"a deeper holder wakes the rest":   deeperHolderWakesImporter,
			"a child keeps the fixed lease":    childKeepsFixedLease,
			"bad strings":                      badExportStrings,
		})
	})
}

func (f *fixture) export(hold *leash.Hold) string {
	f.Helper()
	exported, err := leash.Export(hold.Context(), f.name)
	f.ok(err)
	return exported
}

func (f *fixture) imported(c *leash.Client, exported string) context.Context {
	f.Helper()
	ctx, err := c.Import(f.ctx, exported)
	f.ok(err)
	return ctx
}

func callsThereAndBack(f *fixture) {
	call := func(ctx context.Context, url string) error {
		exported, err := leash.Export(ctx, f.name)
		if err != nil {
			return err
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		request.Header.Set("Leash-Hold", exported)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	}
	serve := func(client *leash.Client, work func(context.Context) error) string {
		service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			ctx, err := client.Import(r.Context(), r.Header.Get("Leash-Hold"))
			if err = errors.Join(err, client.GetLock(f.name, leash.Fenced()).Do(ctx, work)); err != nil {
				f.Error(err)
			}
		}))
		f.Cleanup(service.Close)
		return service.URL
	}
	a, b := f.client(), f.client()
	tokens, holders := make(chan int64, 1), make(chan int, 1)
	urlA := serve(a, func(ctx context.Context) error {
		token, _ := leash.Token(ctx, f.name)
		status, err := a.GetLock(f.name).Status(ctx)
		tokens <- token
		holders <- len(status.Holders)
		return errors.Join(err, a.GetLock(f.name).Do(ctx, func(context.Context) error { return nil }))
	})
	urlB := serve(b, func(ctx context.Context) error { return call(ctx, urlA) })

	hold := f.lock(f.ctx, a.GetLock(f.name, leash.Fenced()))
	begin(f.ctx, a.GetLock(f.name)) // the importer must pass this local waiter
	f.ok(call(hold.Context(), urlB))
	token, _ := leash.Token(hold.Context(), f.name)
	equal(f, receive(f, tokens), token)
	equal(f, receive(f, holders), 3)
	equal(f, f.depth(a), 1)
	f.ok(hold.Unlock())
}

func importersTakeTurns(f *fixture) {
	hold := f.lock(f.ctx, f.client(leash.WithLease(time.Hour)).GetLock(f.name))
	exported := f.export(hold)
	b, c := f.client(), f.client(leash.WithoutRechecks())
	first := f.lock(f.imported(b, exported), b.GetLock(f.name))
	equal(f, f.redis().Int("PTTL", f.name) > 3_000_000, true) // not shortened
	second := begin(f.imported(c, exported), c.GetLock(f.name))
	notYet(f, second)
	f.ok(first.Unlock())
	f.ok(f.granted(second).Unlock())
	f.race(f.imported(b, exported), b.GetLock(f.name))
	f.ok(hold.Unlock())
	f.awaitNothingLeft()
}

func killedImporterCostsOneLease(f *fixture) {
	client := f.client(leash.WithLease(time.Hour))
	hold := f.lock(f.ctx, client.GetLock(f.name))
	killImporter := func() {
		importer := f.spawn("hold", "lock", f.export(hold))
		equal(f, receive(f, importer.said), "held")
		importer.kill()
	}
	killImporter()
	f.ok(f.granted(begin(f.imported(client, f.export(hold)), client.GetLock(f.name))).Unlock())
	killImporter()
	redistest.Eventually(f, "the importer's lease ends", func() bool {
		return f.redis().Int("ZCOUNT", keys.Leases(f.name), "0", strconv.FormatInt(time.Now().UnixMilli(), 10)) == 1
	})
	f.ok(hold.Unlock())
	f.granted(begin(f.ctx, client.GetLock(f.name)))
}

func importerOutlastsExporter(f *fixture) {
	hold := f.lock(f.ctx, f.client(leash.WithLease(shortLease)).GetLock(f.name))
	exported, b := f.export(hold), f.client(leash.WithLease(shortLease))
	joined := f.lock(f.imported(b, exported), b.GetLock(f.name))
	f.ok(hold.Unlock())
	f.refused(f.imported(b, exported), b.GetLock(f.name), leash.ErrLost) // stale
	_, err := f.client().GetLock(f.name, leash.MaxWait(2*shortLease)).Lock(f.ctx)
	f.is(err, leash.ErrNotAcquired)
	f.ok(joined.Unlock())
	f.awaitNothingLeft()
}

func exportersLossSpreads(f *fixture) {
	hold := f.lock(f.ctx, f.client(leash.WithLease(shortLease)).GetLock(f.name))
	exported, b := f.export(hold), f.client(leash.WithLease(shortLease))
	joined := f.lock(f.imported(b, exported), b.GetLock(f.name))
	f.redis().Do("DEL", f.name)
	f.lock(f.ctx, f.client().GetLock(f.name))
	f.refused(f.imported(b, exported), b.GetLock(f.name), leash.ErrLost)
	receive(f, joined.Lost())
	receive(f, hold.Lost())
	_, err := leash.Export(hold.Context(), f.name)
	f.is(err, leash.ErrLost)
}

func importersDoNotKeepDeadExporter(f *fixture) {
	a, b := f.client(leash.WithLease(shortLease)), f.client(leash.WithLease(time.Hour))
	hold := f.lock(f.ctx, a.GetLock(f.name))
	ctx := f.imported(b, f.export(hold))
	join := func() error { return b.GetLock(f.name).Do(ctx, func(context.Context) error { return nil }) }
	for start := time.Now(); time.Since(start) < 2*shortLease; time.Sleep(aWhile) {
		f.ok(join()) // a live exporter is never swept
	}
	f.ok(hold.Context().Err())
	f.ok(a.Close())
	redistest.Eventually(f, "the export is stale", func() bool { return errors.Is(join(), leash.ErrLost) })
	f.granted(begin(f.ctx, b.GetLock(f.name)))
}

func badExportStrings(f *fixture) {
	client := f.client(leash.WithLabel("line\nbreak \xff"))
	exported := f.export(f.lock(f.ctx, client.GetLock(f.name)))
	equal(f, regexp.MustCompile(`^[\w.-]+$`).MatchString(exported), true)
	equal(f, f.imported(client, ""), f.ctx)
	f.ok(f.lock(f.imported(client, exported), client.GetLock(f.name)).Unlock())
	f.refused(f.imported(client, exported), client.GetLock(f.name, leash.Fenced()), leash.ErrInvalid)
	f.refused(f.imported(client, exported), f.client().GetLock(f.name), leash.ErrNotAcquired)

	bad := []string{"hello", exported + "AAAA", exported + strings.Repeat("A", 1<<20)}
	for length := 1; length < len(exported); length++ {
		bad = append(bad, exported[:length])
	}
	for _, text := range bad {
		_, err := client.Import(f.ctx, text)
		f.is(err, leash.ErrInvalid)
	}
	_, err := f.client(leash.WithKeyPrefix("other:")).Import(f.ctx, exported)
	f.is(err, leash.ErrInvalid)

	_, err = leash.Export(f.ctx, f.name)
	f.is(err, leash.ErrInvalid)
	_, err = leash.Export(f.lock(f.ctx, client.GetMutex(f.name+"-mutex")).Context(), f.name+"-mutex")
	f.is(err, leash.ErrInvalid)
}

// eachWayToNest runs test with the lock as each kind of handle re-enters it.
func (f *fixture) eachWayToNest(test func(home *leash.Client, lock leash.Locker)) {
	for _, name := range []string{"lock", "fair", "multi"} {
		for _, home := range []*leash.Client{f.client(leash.WithoutRechecks()), f.client(leash.WithoutRechecks(), leash.WithLocalReentry())} {
			test(home, kinds[name].get(home, f.name))
			f.awaitNothingLeft()
		}
	}
}

func localAndRemoteChildrenTakeTurns(f *fixture) {
	away := f.client(leash.WithoutRechecks())
	remote := away.GetLock(f.name)
	f.eachWayToNest(func(home *leash.Client, lock leash.Locker) {
		parent := f.lock(f.ctx, lock)
		local := f.lock(parent.Context(), lock) // it is in before there is an export
		imported := f.imported(away, f.export(parent))
		for range 2 {
			f.refused(imported, remote, leash.ErrNotAcquired)
			waiting := begin(imported, remote)
			notYet(f, waiting)
			f.ok(local.Unlock())
			importer := f.granted(waiting)

			f.refused(parent.Context(), lock, leash.ErrNotAcquired)
			f.is(errorOf(home.GetLock(f.name, leash.MaxWait(aWhile)).Lock(parent.Context())), leash.ErrNotAcquired)
			waiting = begin(parent.Context(), lock)
			notYet(f, waiting)
			f.ok(importer.Unlock())
			local = f.granted(waiting)
		}
		// The child's turn lasts while anything nested in it does.
		grandchild := f.lock(context.WithoutCancel(local.Context()), lock)
		f.ok(local.Unlock())
		f.refused(imported, remote, leash.ErrNotAcquired)
		f.ok(grandchild.Unlock())
		f.ok(f.lock(imported, remote).Unlock())
		f.ok(parent.Unlock())
	})
}

// Only the export of the innermost live hold lets an importer in, in whatever order the exports were made.
func exportsAtSeveralDepths(f *fixture) {
	away := f.client()
	remote := away.GetLock(f.name)
	f.eachWayToNest(func(_ *leash.Client, lock leash.Locker) {
		for _, order := range [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}, {1, 3, 0, 2}} {
			holds, imports := []*leash.Hold{f.lock(f.ctx, lock)}, make([]context.Context, 4)
			for i := range 3 {
				holds = append(holds, f.lock(holds[i].Context(), lock))
			}
			for _, i := range order {
				imports[i] = f.imported(away, f.export(holds[i]))
			}
			for innermost := 3; innermost >= 0; innermost-- {
				for _, outer := range imports[:innermost] {
					f.refused(outer, remote, leash.ErrNotAcquired)
				}
				importer := f.lock(imports[innermost], remote)
				f.ok(holds[innermost].Unlock())
				if innermost > 0 { // an importer that outlasts its exporter keeps that one's siblings out
					f.refused(holds[innermost-1].Context(), lock, leash.ErrNotAcquired)
				}
				f.ok(importer.Unlock())
				f.refused(imports[innermost], remote, leash.ErrLost)
			}
		}
	})
}

// The parent is an importer itself, and each remote child makes its own export, as a fan-out does.
func mixedChildrenLoseNoUpdate(f *fixture) {
	home, away := f.client(), f.client()
	first := f.lock(f.ctx, away.GetLock(f.name))
	parent := f.lock(f.imported(home, f.export(first)), home.GetLock(f.name))
	var inside atomic.Int32
	var children sync.WaitGroup
	for i := range 6 {
		children.Go(func() {
			for range 10 {
				ctx, client := parent.Context(), home
				if i%2 == 1 {
					ctx, client = f.imported(away, f.export(parent)), away
				}
				err := client.GetLock(f.name).Do(ctx, func(ctx context.Context) error {
					defer inside.Add(-1)
					if inside.Add(1) > 1 {
						return errors.New("two children are inside")
					}
					return client.Ping(ctx)
				})
				if err != nil {
					f.Error(err)
				}
			}
		})
	}
	children.Wait()
	f.ok(errors.Join(parent.Unlock(), first.Unlock()))
	f.awaitNothingLeft()
}

// An importer would get in now, so the child must hear.
func childsLossEndsIt(f *fixture) {
	client := f.client(leash.WithLease(shortLease))
	parent := f.lock(f.ctx, client.GetLock(f.name))
	f.export(parent)
	child := f.lock(parent.Context(), client.GetLock(f.name))
	equal(f, len(client.Holds()), 1)
	for owner := range f.redis().Hash(f.name) {
		if strings.HasSuffix(owner, ".1") {
			f.redis().Do("HDEL", f.name, owner)
		}
	}
	receive(f, child.Lost())
	f.is(child.Unlock(), leash.ErrLost)
	f.is(parent.Unlock(), leash.ErrLost)
	f.awaitNothingLeft()
}

func deeperHolderWakesImporter(f *fixture) {
	lock, away := f.client(leash.WithLease(time.Hour)).GetLock(f.name), f.client(leash.WithoutRechecks())
	parent := f.lock(f.ctx, lock)
	child := f.lock(parent.Context(), lock)
	grandchild := f.lock(context.WithoutCancel(child.Context()), lock)
	f.ok(child.Unlock())
	waiting := begin(f.imported(away, f.export(parent)), away.GetLock(f.name))
	notYet(f, waiting)
	f.ok(grandchild.Unlock())
	f.granted(waiting)
}

func childKeepsFixedLease(f *fixture) {
	lock := f.client().GetLock(f.name, leash.FixedLease(time.Minute))
	parent := f.lock(f.ctx, lock)
	f.export(parent)
	redistest.Eventually(f, "some of the lease has passed", func() bool { return f.redis().Int("PTTL", f.name) < 58_000 })
	f.lock(parent.Context(), lock)
	equal(f, f.redis().Int("PTTL", f.name) < 59_500, true)
}
