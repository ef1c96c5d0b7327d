package leash_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/leash/leash"
	"github.com/leash/leash/leashtest"
)

func TestTheLastLogOptionWins(t *testing.T) {
	t.Parallel()
	server := leashtest.NewServer(t)
	var text strings.Builder
	core, entries := observer.New(zap.DebugLevel)
	toSlog, toZap := leash.WithLogHandler(slog.NewTextHandler(&text, nil)), leash.WithLogger(zap.New(core))
	for name, c := range map[string]struct {
		first, last   leash.Option
		inSlog, inZap bool
	}{
		"slog": {toZap, toSlog, true, false},
		"zap":  {toSlog, toZap, false, true},
		"nil":  {toZap, leash.WithLogHandler(nil), false, false},
	} {
		// An observer's panic is logged.
		client := server.Client(c.first, c.last, leash.WithObserver(func(context.Context, leash.Event) { panic("boom") }))
		if err := client.GetLock(name).Do(t.Context(), func(context.Context) error { return nil }); err != nil {
			t.Fatal(err)
		}
		_ = client.Close()
		if logged := entries.TakeAll(); strings.Contains(text.String(), "=boom") != c.inSlog || len(logged) > 0 != c.inZap {
			t.Errorf("%s: slog got %q, and zap %v", name, text.String(), logged)
		}
		text.Reset()
	}
}
