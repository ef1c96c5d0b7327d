//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

const (
	ctrlC  = "\x03"
	ctrlZ  = "\x1a"
	prompt = "prompt> "
	// asker is an interactive command. What it prints differs from its echo on the command line.
	asker = `sh -c 'echo ask""ing; read line; echo "got:$line"'`
)

// session is a program on a terminal of its own.
type session struct {
	t        *testing.T
	keyboard *os.File
	screen   transcript
	read     int
}

func (s site) onTerminal(name string, args ...string) *session {
	cmd := s.program(name, args...)
	cmd.Env = append(cmd.Env, "PS1="+prompt, "TERM=dumb", "HISTFILE=", "PROMPT_COMMAND=")
	keyboard, err := pty.Start(cmd)
	s.OK(err)
	term, copied := &session{t: s.T, keyboard: keyboard}, make(chan struct{})
	go func() { _, _ = io.Copy(&term.screen, keyboard); close(copied) }()
	s.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if s.Failed() {
			s.Logf("the screen:\n%s", &term.screen)
		}
		_ = keyboard.Close()
		<-copied
	})
	return term
}

func (s site) shell() *session {
	if _, err := exec.LookPath("bash"); err != nil {
		s.Skip("no bash")
	}
	return s.onTerminal("bash", "--norc", "--noprofile", "--noediting", "-i").expect(prompt)
}

func (s *session) press(keys string) *session {
	s.t.Helper()
	Equal(s.t, ErrorOf(s.keyboard.WriteString(keys)), nil)
	return s
}

func (s *session) enter(line string) *session { return s.press(line + "\n") }

// expect waits for each text in turn, after whatever was expected before.
func (s *session) expect(texts ...string) *session {
	s.t.Helper()
	for _, text := range texts {
		redistest.Eventually(s.t, text+" on the screen", func() bool { return strings.Contains(s.screen.String()[s.read:], text) })
		s.read += strings.Index(s.screen.String()[s.read:], text) + len(text)
	}
	return s
}

func (s *session) neverShowed(text string) {
	s.t.Helper()
	if strings.Contains(s.screen.String(), text) {
		s.t.Errorf("%s is on the screen", text)
	}
}

func TestTerminalIsLentAndGivenBack(t *testing.T) {
	s := anySite(t)
	// A shell without job control does not take the terminal back by itself.
	s.onTerminal("sh", "-c", `"$LEASH" run job -- `+asker+`; read line; echo "after:$line"`).
		expect("asking").enter("one").expect("got:one").enter("two").expect("after:two")
}

func TestCtrlCEndsTheCommandAndTheScriptAroundIt(t *testing.T) {
	s := anySite(t)
	term := s.shell().enter(`bash -c '"$LEASH" run job -- "$LEASH" run job -- cat; echo went""on'`)
	term.enter("awake").expect("awake\r\n", "awake\r\n").press(ctrlC).expect(prompt)
	term.enter("echo status:$?").expect("status:130").neverShowed("wenton")
	s.mustBeFree("job")
}

func TestCtrlZSuspendsTheWholeJob(t *testing.T) {
	s := anySite(t)
	term := s.shell()
	for _, line := range []string{
		`"$LEASH" run job -- ` + asker,
		`"$LEASH" run job -- "$LEASH" run other -- ` + asker,
		`sh -c '"$@"; true' sh "$LEASH" run job -- ` + asker,
	} {
		term.enter(line).expect("asking").press(ctrlZ).expect("not renewed while suspended", "Stopped", prompt)
		term.enter("fg").enter("one").expect("got:one", prompt)
		s.mustBeFree("job")
	}
}

func TestPipelineKeepsTheTerminalUntilTheCommandAsks(t *testing.T) {
	s := anySite(t)
	term := s.shell()
	term.enter(`"$LEASH" run job -- sh -c 'echo; exec sleep 100' | sh -c 'read line; echo ask""ing; read line </dev/tty; echo "pager:$line"; exec cat'`)
	term.expect("asking").enter("one").expect("pager:one").press(ctrlZ).expect("Stopped", prompt)
	term.enter("kill %1; echo kill''ed").expect("killed", prompt)
	s.Eventually("the release", func() bool { return s.Int("EXISTS", "job") == 0 })

	term.enter(`"$LEASH" run job -- `+asker+` | cat`).expect("asking").enter("two").expect("got:two", prompt)
}

func TestBackgroundCommandWaitsForTheTerminal(t *testing.T) {
	term := anySite(t).shell().enter(`set -b; "$LEASH" run job -- ` + asker + ` &`)
	term.expect("asking", "Stopped").enter("fg").enter("one").expect("got:one")
}

func TestCommandThatCanNeverGetTheTerminalFreesTheLock(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	term := s.shell().enter(`mkfifo go; (sh -c 'cat go; "$LEASH" run job -- cat; echo status:$?' </dev/tty &); : >go`)
	term.expect("status:137")
	s.mustBeFree("job")
}

func TestCtrlZWithoutAShellIsUndone(t *testing.T) {
	term := anySite(t).onTerminal("sh", "-c", `exec "$LEASH" run job -- `+asker)
	term.expect("asking").press(ctrlZ).enter("one").expect("got:one")
}

func TestCommandSuspendedPastItsLeaseNeverRunsAgain(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	term := s.shell().enter(`"$LEASH" run job --lease 3s -- sh -c 'trap "echo wo""ke" CONT TERM; echo ask""ing; read line'`)
	term.expect("asking").press(ctrlZ).expect("Stopped", prompt)
	s.Eventually("the lease's end", func() bool { return s.Int("EXISTS", "job") == 0 })
	term.enter("fg; echo status:$?").expect("stopped the command", "status:76").neverShowed("woke")
}

func TestLossRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	term := s.onTerminal("sh", "-c", `"$LEASH" run job --lease 3s -- sh -c 'stty -echo; echo asking; read line'; stty -a; read line; echo "after:$line"`)
	term.expect("asking")
	s.Do("DEL", "job")
	term.expect("stopped the command", " echo ").enter("two").expect("after:two")
}
