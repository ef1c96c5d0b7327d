package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"testing"

	"github.com/leash/leash/leashtest"
)

func TestTheServiceSellsReportsAndStops(t *testing.T) {
	redis := leashtest.NewServer(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- serve(ctx, listener, redis.URL(), slog.New(slog.DiscardHandler)) }()

	expect := func(method, path string, status int, pattern string) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), method, "http://"+listener.Addr().String()+path, nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !regexp.MustCompile(pattern).Match(body) {
			t.Errorf("%s %s: got %s %q, want %d and %s", method, path, response.Status, body, status, pattern)
		}
	}
	for range stock {
		expect("POST", "/buy/bird", http.StatusOK, `^sale \d+`)
	}
	expect("POST", "/buy/bird", http.StatusGone, "sold out")
	expect("GET", "/metrics", http.StatusOK, `leash_lock_wait_duration_seconds_count\{.*leash_outcome="ok".*\} 4\n`)
	expect("GET", "/ready", http.StatusOK, "")
	redis.SetDown(true)
	expect("GET", "/ready", http.StatusServiceUnavailable, "Redis")

	stop()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
