package leash_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/leashtest"
)

func TestOpen(t *testing.T) {
	redis := miniredis.RunT(t)
	f := At(t, "redis://"+redis.Addr())
	client := f.Client(leash.WithKeyPrefix("app:"))
	Equal(f, redis.TotalConnectionCount(), 0)
	f.Lock(client.GetLock("stock"))
	Equal(f, redis.Type("app:stock"), "hash")

	for _, url := range []string{"", "http://localhost", "redis://:secret@localhost:port", "redis://localhost/first"} {
		_, err := leash.Open(url)
		f.Is(err, leash.ErrInvalid)
		Equal(f, strings.Contains(err.Error(), "secret"), false)
	}
	for _, option := range []leash.Option{
		nil, leash.WithLease(0), leash.WithLease(30), leash.WithOutageTimeout(0), leash.WithReplicaAck(1, 0),
		leash.WithReplicaAck(-1, time.Second), leash.WithLabel(strings.Repeat("l", 257)), leash.WithKeyPrefix(strings.Repeat("p", 1025)),
	} {
		f.Is(ErrorOf(leash.Open(f.URL, option)), leash.ErrInvalid)
	}
}

func TestTheLastLogOptionWins(t *testing.T) {
	t.Parallel()
	server := leashtest.NewServer(t)
	var text strings.Builder
	toSlog := leash.WithLogHandler(slog.NewTextHandler(&text, nil))
	toZap, entries := RecordLog()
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
		Equal(t, client.GetLock(name).Do(t.Context(), Nothing), nil)
		_ = client.Close()
		logged := entries.TakeAll()
		if strings.Contains(text.String(), "=boom") != c.inSlog || len(logged) > 0 != c.inZap {
			t.Errorf("%s: slog got %q, and zap %v", name, text.String(), logged)
		}
		text.Reset()
	}
}

func TestObserver(t *testing.T) {
	t.Parallel()
	f := Miniredis.New(t)
	events, renewals := make(chan string, 100), make(chan error, 100)
	var client *leash.Client
	client = f.Client(leash.WithLease(ShortLease), leash.WithKeyPrefix("app:"), leash.WithObserver(func(_ context.Context, e leash.Event) {
		_, _ = client.GetLock("other").ForceUnlock(f.Ctx) // would deadlock under an internal lock
		if e.Op == "renew" {
			renewals <- e.Err
		} else {
			events <- fmt.Sprint(e.Op, " ", e.Kind, " ", e.Name, " ", e.Err != nil, " ", !e.Start.IsZero())
		}
	}))
	expect := func(want ...string) {
		t.Helper()
		for _, event := range want {
			Equal(f, Receive(f, events), event+" true")
		}
	}

	hold := f.Lock(client.GetMutex("a"))
	f.Refused(f.Ctx, client.GetMutex("a"), leash.ErrNotAcquired)
	f.OK(Receive(f, renewals))
	f.OK(hold.Unlock())
	expect("acquire mutex a false", "acquire mutex a true", "release mutex a false")

	hold = f.Lock(client.GetMultiLock([]string{"b"}))
	f.Redis().Do("DEL", "app:b")
	expect("acquire lock b false", "lost lock b true")
	f.Is(hold.Unlock(), leash.ErrLost)

	f.Lock(client.GetLock("c"))
	f.OK(client.Close())
	expect("acquire lock c false", "lost lock c true")
	Equal(f, len(events), 0)
}
