package leash_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func TestExport(t *testing.T) {
	onEveryServer(t, func(t *testing.T, s server) {
		runAll(t, s, map[string]func(*fixture){
			"A calls B calls A":              callsThereAndBack,
			"importers take turns":           importersTakeTurns,
			"a killed importer costs a wait": killedImporterCostsOneLease,
			"an importer outlasts its host":  importerOutlastsExporter,
			"the exporter's loss spreads":    exportersLossSpreads,
			"importers do not keep the dead": importersDoNotKeepDeadExporter,
			"bad strings":                    badExportStrings,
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
