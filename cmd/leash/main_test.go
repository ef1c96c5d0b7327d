package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// The tests run this very binary as the command, so that the race detector watches it too.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_LEASH") != "" {
		main()
	}
	if !redistest.Available() { // what is left mostly waits
		_ = flag.Set("test.parallel", "8")
	}
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		if signal.Ignored(s) { // As under nohup. The commands would inherit that, but they do not inherit a handler.
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	os.Exit(m.Run())
}

// site is a server of the test's own. Every command that it runs has its URL in LEASH_URL.
type site struct {
	*Fixture
	*redistest.Node
}

// siteAt returns the site at a URL. node is its one data server, or nil.
func siteAt(t *testing.T, url string, node *redistest.Node) site {
	f := At(t, url)
	f.Options = nil
	return site{f, node}
}

func siteOn(t *testing.T, setup Setup) site {
	f := setup.New(t)
	return site{f, f.Redis()}
}

func realSite(t *testing.T, config ...string) site {
	server := redistest.Start(t, config...)
	return siteAt(t, server.URL(), server.Node)
}

func anySite(t *testing.T) site {
	if redistest.Available() {
		return realSite(t)
	}
	return siteOn(t, Miniredis)
}

// as returns the site for a new ACL user with these rules.
func (s site) as(user string, rules ...string) site {
	s.Do(append([]string{"ACL", "SETUSER", user, "on", ">hunter2", "resetchannels"}, rules...)...)
	return siteAt(s.T, "redis://"+user+":hunter2@"+s.Addr, s.Node)
}

func (s site) mustBeFree(name string) {
	s.Helper()
	Equal(s, s.Int("EXISTS", name), 0)
}

// program prepares any program. In its environment, $LEASH is the command under test.
func (s site) program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LEASH_") })
	cmd.Env = append(cmd.Env, "RUN_AS_LEASH=1", "LEASH_URL="+s.URL, "LEASH="+self(s.T), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Dir, cmd.WaitDelay = s.TempDir(), 30*time.Second
	return cmd
}

func self(t *testing.T) string {
	path, err := os.Executable()
	Equal(t, err, nil)
	return path
}

// transcript is output that may be read while it grows.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a running command with pipes for its streams.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          *os.File
	stdout, stderr transcript
}

func (s site) start(args ...string) *process { return s.launch(s.program(self(s.T), args...)) }

func (s site) launch(cmd *exec.Cmd) *process {
	p := &process{t: s.T, cmd: cmd}
	input, feed, err := os.Pipe()
	s.OK(err)
	defer func() { _ = input.Close() }()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, p.stdin = input, &p.stdout, &p.stderr, feed
	detach(cmd)
	s.OK(cmd.Start())
	s.Cleanup(func() {
		_ = feed.Close()
		_ = cmd.Wait() // the test's context has killed it
		if s.Failed() {
			s.Logf("%q printed:\n%s%s", cmd.Args[1:], &p.stdout, &p.stderr)
		}
	})
	return p
}

// run runs leash with nothing on stdin, and checks its exit status.
func (s site) run(status int, args ...string) *process {
	s.Helper()
	p := s.start(args...)
	_ = p.stdin.Close()
	return p.exits(status)
}

// exits waits until the process has exited and nothing holds its output open, so all its descendants are gone too.
func (p *process) exits(status int) *process {
	p.t.Helper()
	start := time.Now()
	defer time.AfterFunc(p.cmd.WaitDelay, func() { _ = p.cmd.Process.Kill() }).Stop()
	_ = p.cmd.Wait()
	if time.Since(start) >= p.cmd.WaitDelay {
		p.t.Fatalf("%q or a descendant did not end", p.cmd.Args[1:])
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q: exit status %d, want %d", p.cmd.Args[1:], got, status)
	}
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

func (p *process) await(text string) *process {
	p.t.Helper()
	redistest.Eventually(p.t, "the output "+text, func() bool { return strings.Contains(p.output(), text) })
	return p
}

func (p *process) say(line string) *process {
	p.t.Helper()
	Equal(p.t, ErrorOf(p.stdin.WriteString(line+"\n")), nil)
	return p
}

func (p *process) printed(patterns ...string) *process {
	p.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(p.output()) {
			p.t.Errorf("%q did not print %s", p.cmd.Args[1:], pattern)
		}
	}
	return p
}

func (p *process) hid(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.output(), text) {
			p.t.Errorf("%q printed %q", p.cmd.Args[1:], text)
		}
	}
	return p
}

func decode[T any](p *process) (value T) {
	p.t.Helper()
	Equal(p.t, json.Unmarshal([]byte(p.stdout.String()), &value), nil)
	return value
}
