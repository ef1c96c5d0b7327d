package jobs

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/embedded"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/once"
)

func TestJobs(t *testing.T) {
	for server, start := range map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string {
			s, err := embedded.Start()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { s.Close() })
			return s.URL()
		},
		"server":  func(t *testing.T) string { return redistest.Start(t).URL() },
		"cluster": func(t *testing.T) string { return redistest.StartCluster(t, 3, 0).URL() },
		"proxy":   func(t *testing.T) string { return redistest.StartEnterprise(t).URL() },
	} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			t.Run("crowd", func(t *testing.T) { crowdGetsOneResult(t, url) })
			t.Run("outcomes", func(t *testing.T) { onlySuccessIsKept(t, open(t, url)) })
			t.Run("invalid", func(t *testing.T) { badInputIsRefused(t, open(t, url)) })
			t.Run("shutdown", func(t *testing.T) { shutdownMovesTheOffice(t, url) })
		})
	}
}

func open(t *testing.T, url string) *leash.Client {
	c, err := leash.Open(url, leash.WithLogger(nil))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func want(t *testing.T, what string, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("%s: got %v, want %v", what, err, target)
	}
}

func returning(text string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(text), nil }
}

func crowdGetsOneResult(t *testing.T, url string) {
	ctx := bounded(t)
	var runs atomic.Int32
	var started, done sync.WaitGroup
	started.Add(1000)
	for range 4 {
		page := open(t, url).GetOnce("page", time.Hour)
		for range 250 {
			done.Go(func() {
				started.Done()
				got, err := page.Do(ctx, func(context.Context) ([]byte, error) {
					runs.Add(1)
					started.Wait()
					return []byte("page"), nil
				})
				if err != nil || string(got) != "page" {
					t.Errorf("got %q, %v", got, err)
				}
				clear(got) // others would see it, if they shared the bytes
			})
		}
	}
	if done.Wait(); runs.Load() != 1 {
		t.Errorf("ran %d times", runs.Load())
	}
}

func onlySuccessIsKept(t *testing.T, c *leash.Client) {
	ctx, job := bounded(t), c.GetOnce("job", time.Hour)
	_, err := job.Do(ctx, func(ctx context.Context) ([]byte, error) { return job.Do(ctx, returning("nested")) })
	want(t, "nested", err, leash.ErrWouldDeadlock)

	request, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err = job.Do(request, func(context.Context) ([]byte, error) { cancel(); return []byte("first"), nil })
	want(t, "success after the context's end", err, nil)
	if got, err := job.Do(ctx, returning("second")); err != nil || string(got) != "first" {
		t.Errorf("kept %q, %v", got, err)
	}
	if had, err := job.Forget(ctx); err != nil || !had {
		t.Errorf("Forget: %v, %v", had, err)
	}
	if got, err := job.Do(ctx, returning(strings.Repeat("x", 1<<20+1))); err != nil || len(got) != 1<<20+1 {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	_, err = job.Do(ctx, returning("third"))
	want(t, "after a large result", err, once.ErrTooLarge)
}

func badInputIsRefused(t *testing.T, c *leash.Client) {
	ctx, lead := bounded(t), func(context.Context) error { return nil }
	_, err := c.GetOnce("bad", time.Second).Do(ctx, returning(""))
	want(t, "short keep", err, leash.ErrInvalid)
	_, err = c.GetOnce("bad", time.Hour).Do(ctx, nil)
	want(t, "nil work", err, leash.ErrInvalid)
	for _, id := range []string{"", strings.Repeat("x", 1025)} {
		want(t, "bad id", c.GetElection("bad").Run(ctx, id, lead), leash.ErrInvalid)
	}
	want(t, "unfit option", c.GetElection("bad", leash.MaxWait(time.Second)).Run(ctx, "a", lead), leash.ErrInvalid)

	_, err = c.GetOnce("kept", time.Hour).Do(ctx, returning(""))
	want(t, "once", err, nil)
	want(t, "election on a once", c.GetElection("kept").Run(ctx, "a", lead), leash.ErrInvalid)
	want(t, "lock", c.GetLock("held").Do(ctx, func(context.Context) error {
		_, err := c.GetOnce("held", time.Hour).Do(ctx, returning(""))
		want(t, "once on a lock", err, leash.ErrInvalid)
		_, err = c.GetOnce("held", time.Hour).Forget(ctx)
		want(t, "Forget on a lock", err, leash.ErrInvalid)
		return nil
	}), nil)
}

func shutdownMovesTheOffice(t *testing.T, url string) {
	ctx, cancel := context.WithCancel(bounded(t))
	var leading atomic.Int32
	var done sync.WaitGroup
	defer done.Wait()
	defer cancel()
	candidates := map[string]*leash.Client{}
	for _, id := range []string{"a", "b", "c"} {
		c := open(t, url)
		candidates[id] = c
		done.Go(func() {
			want(t, "Run", c.GetElection("office").Run(ctx, id, func(ctx context.Context) error {
				if leading.Add(1) > 1 {
					t.Error("two leaders")
				}
				defer leading.Add(-1)
				<-ctx.Done()
				return nil
			}), leash.ErrClosed)
		})
	}
	var term int64
	for leader, err := range open(t, url).GetElection("office").Watch(ctx) {
		if want(t, "Watch", err, nil); leader.ID == "" {
			continue
		}
		if leader.Term <= term || candidates[leader.ID] == nil {
			t.Fatalf("%+v after term %d", leader, term)
		}
		term = leader.Term
		want(t, "Shutdown", candidates[leader.ID].Shutdown(ctx), nil)
		if delete(candidates, leader.ID); len(candidates) == 0 {
			done.Wait()
			return
		}
	}
	t.Errorf("%d candidates never led", len(candidates))
}
