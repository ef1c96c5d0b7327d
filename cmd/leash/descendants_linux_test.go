package main

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// patientWorker is a script that reports signals and outlives them. It ends when it has read a line from descriptor 3,
// or when the test closes that pipe. Until then it keeps stdout open, so exits finds it out.
const patientWorker = `for s in TERM INT HUP; do trap "echo $0 got $s" $s; done; echo "$0 is $$."
	for try in 1 2 3 4 5 6; do read line <&3 && break; done; echo "$0 ended"`

// withWorker is the start of a script that runs a worker as sh -c "$W" NAME.
const withWorker = `exec 3<&0; export W='` + patientWorker + `'; `

// escapes leaves the command's process group in every way. The forker starts processes while it is being stopped,
// and the hopper moves to a new pid all the time. Those two end with the test's directory.
const escapes = withWorker + `echo "guard is $PPID."
	export H='test -d "$PWD" && sh -c "$H" &'; setsid sh -c "trap '' TERM; $H"
	setsid sh -c 'trap "while test -d $PWD; do setsid cat <&3 & done" TERM; echo "forker is $$."; read line <&3' &
	setsid sh -c "$W" setsid &
	setsid sh -c "$W" paused &
	(setsid env -i sh -c "$W" orphan &)
	bash -c 'set -m; sh -c "$W" job & wait' &
	setsid "$LEASH" run inner -- setsid -w sh -c "$W" nested &
	timeout 1h sh -c "$W" timeout; echo done`

// pidIn waits for a process to introduce itself, and kills it when the test ends.
func pidIn(t *testing.T, output *transcript, name string) (pid int) {
	t.Helper()
	redistest.Eventually(t, name+" to start", func() bool {
		if match := regexp.MustCompile(name + ` is (\d+)\.`).FindStringSubmatch(output.String()); match != nil {
			pid, _ = strconv.Atoi(match[1])
		}
		return pid > 0
	})
	process, _ := os.FindProcess(pid) // a pidfd, which never comes to mean another process
	t.Cleanup(func() { _ = process.Kill() })
	return pid
}

func (p *process) pid(name string) int { p.t.Helper(); return pidIn(p.t, &p.stdout, name) }

// send signals a process that has introduced itself.
func (p *process) send(name string, s syscall.Signal) *process {
	p.t.Helper()
	Equal(p.t, syscall.Kill(p.pid(name), s), nil)
	return p
}

// state returns the kernel's letter for a process, or nothing once it is gone.
func state(pid int) string {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return ""
	}
	return strings.Fields(string(stat[strings.LastIndex(string(stat), ")"):]))[1]
}

func awaitState(t *testing.T, pid int, want string) {
	t.Helper()
	redistest.Eventually(t, "the process's state to be ["+want+"]", func() bool { return state(pid) == want })
}

func TestEveryDescendantIsStopped(t *testing.T) {
	NeedsCommand(t, "sh", "-c", "setsid timeout 1h bash -c true")
	lose := func(s site, p *process) {
		s.Do("DEL", "job")
		p.exits(76).printed("stopped the command", "timeout got TERM", "setsid got TERM", "orphan got TERM", "job got TERM").hid("paused got")
	}
	for name, test := range map[string]struct {
		flags string
		stop  func(site, *process)
	}{
		"loss":           {"--lease 9s", lose},
		"loss of a once": {"--lease 9s --once 1h", lose},
		"leash killed":   {"--lease 1h", func(_ site, p *process) { p.signal(syscall.SIGKILL).exits(-1) }},
		"leash stopped": {"--lease 3s", func(s site, p *process) {
			p.signal(syscall.SIGSTOP)
			awaitState(s.T, p.pid("guard"), "Z") // It exits with the last descendant.
			p.signal(syscall.SIGCONT).exits(76)
		}},
		"guard killed": {"--lease 1h", func(s site, p *process) {
			p.send("guard", syscall.SIGKILL).exits(137).printed("guard has died")
			s.mustBeFree("job")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := realSite(t)
			p := s.script("job "+test.flags, escapes)
			for _, name := range []string{"forker", "setsid", "orphan", "job", "nested", "timeout"} {
				p.pid(name)
			}
			awaitState(t, p.send("paused", syscall.SIGSTOP).pid("paused"), "T")
			test.stop(s, p)
			p.hid("ended", "could not")
		})
	}
}

func TestLockIsHeldUntilEverySignalledDescendantIsGone(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	for name, signal := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP} {
		p := s.script("job", withWorker+`trap "exit 5" `+name+`; echo "shell is $$."; setsid -f sh -c "$W" worker; read line`)
		awaitState(t, p.send("worker", syscall.SIGSTOP).pid("worker"), "T")
		p.signal(signal).await("worker got " + name)
		awaitState(t, p.pid("shell"), "")
		s.script("job --wait 0.3", "true").exits(75)
		p.say("").exits(5)
		s.mustBeFree("job")
	}
}

// Many programs take a second signal as an order to skip their clean-up. Here the inner leash passes on no HUP.
func TestNestedCommandGetsASignalFromItsOwnLeashOnly(t *testing.T) {
	t.Parallel()
	NeedsCommand(t, "sh", "-c", "env --default-signal=HUP true")
	p := realSite(t).script("job", withWorker+`nohup "$LEASH" run inner -- env --default-signal=HUP sh -c "$W" nested &
		timeout 1h timeout 1h timeout 1h setsid -w sh -c "$W" witness`).await("nested is").await("witness is")
	p.signal(syscall.SIGHUP).await("witness got HUP").say("\n").exits(129).printed("nested ended").hid("nested got")
}

// The shell that became leash leaves it a child, which is none of the command's.
func TestLeashSparesAChildThatItInherited(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	for script, status := range map[string]int{`"$LEASH" unlock job --yes`: 76, "kill -KILL $PPID": 137} {
		p := s.launch(s.program("sh", "-c", withWorker+`sh -c "$W" stranger & exec "$LEASH" run job --lease 3s -- sh -c '`+script+`; sleep 100'`))
		awaitState(t, p.cmd.Process.Pid, "Z")
		p.say("").exits(status).printed("stranger ended").hid("stranger got")
	}
}

func TestGuardIsWokenAndOutOfReachOfLeashsName(t *testing.T) {
	p := realSite(t).script("job", `cat /proc/$PPID/comm; kill -STOP $PPID; exit 3`)
	p.exits(3).printed(`^\(guard\)$`)
}

func TestCtrlCReachesBeyondTheGroup(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	term := s.shell().enter(`mkfifo go; W='` + patientWorker + `' "$LEASH" run job -- sh -c 'timeout 1h sh -c "$W" worker 3<>go & wait'`)
	pidIn(t, &term.screen, "worker")
	term.press(ctrlC).expect("worker got TERM")
	s.script("job --wait 0.3", "true").exits(75)
	s.launch(s.program("sh", "-c", "echo >/proc/"+strconv.Itoa(pidIn(t, &term.screen, "worker"))+"/fd/3")).exits(0)
	term.expect("worker ended", prompt)
	s.mustBeFree("job")
}

// A shell's background job ignores Ctrl-C. Once leash waits for every descendant, that job must be told to end too.
func TestCtrlCDoesNotWaitForABackgroundJobThatIgnoresIt(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	term := s.shell().enter(`W='echo "$0 is $$."; exec sleep 100' "$LEASH" run job -- sh -c 'sh -c "$W" inside & timeout 1h sh -c "$W" outside & wait'`)
	inside := pidIn(t, &term.screen, "inside")
	pidIn(t, &term.screen, "outside")
	term.press(ctrlC)
	awaitState(t, inside, "")
	term.expect(prompt)
	s.mustBeFree("job")
}

func TestCtrlCIsTheOnlySignalForAProcessThatHandlesIt(t *testing.T) {
	t.Parallel()
	NeedsCommand(t, "sh", "-c", "env --default-signal=INT true")
	s := realSite(t)
	term := s.shell().enter(`mkfifo go; W='` + patientWorker + `' "$LEASH" run job -- sh -c 'exec 3<>go; timeout 1h sh -c "$W" outside &
		sh -c "env --default-signal=INT sh -c \"\$W\" inside &"; wait'`)
	pidIn(t, &term.screen, "inside")
	pidIn(t, &term.screen, "outside")
	term.press(ctrlC).expect("outside got TERM")
	s.launch(s.program("sh", "-c", "printf '\\n\\n' >/proc/"+strconv.Itoa(pidIn(t, &term.screen, "inside"))+"/fd/3")).exits(0)
	term.expect("inside ended", prompt).neverShowed("inside got TERM")
}

func TestCtrlZSuspendsEveryDescendant(t *testing.T) {
	t.Parallel()
	s := realSite(t)
	term := s.shell().enter(`export W='echo "$0 is $$."; exec sleep 100'; "$LEASH" run job -- sh -c 'setsid sh -c "$W" worker &
		setsid sh -c "$W" paused & setsid "$LEASH" run inner --lease 3s -- sh -c "$W" nested & read line; echo "got:$line"; read line'`)
	worker, paused, nested := pidIn(t, &term.screen, "worker"), pidIn(t, &term.screen, "paused"), pidIn(t, &term.screen, "nested")
	_ = syscall.Kill(paused, syscall.SIGSTOP)
	awaitState(t, paused, "T")
	term.press(ctrlZ).expect("Stopped", prompt)
	awaitState(t, worker, "T")
	awaitState(t, nested, "") // Its own guard stays awake, and kills it when the inner lease runs out.
	term.enter("fg").enter("one").expect("got:one")
	if state(worker) == "T" || state(paused) != "T" {
		t.Errorf("after fg the worker's state is %s, and the paused one's %s", state(worker), state(paused))
	}
}

// leash runs as root without the right to signal other users, and the worker becomes one, as under sudo.
func TestDescendantThatCannotBeSignalledIsReported(t *testing.T) {
	t.Parallel()
	const restricted, other = "setpriv --bounding-set -kill --inh-caps -kill ", "setpriv --reuid 65534 "
	NeedsCommand(t, "sh", "-c", restricted+other+"true")
	start := func(t *testing.T, flags string) (site, *process, string) {
		t.Parallel()
		s := realSite(t)
		p := s.launch(s.program("sh", "-c", withWorker+`exec `+restricted+`"$LEASH" run job `+flags+` -- sh -c '`+other+`sh -c "$W" worker; exit'`))
		return s, p, strconv.Itoa(p.pid("worker")) + ` ("sh")`
	}
	for _, flags := range []string{"--lease 3s", "--lease 3s --once 1h"} {
		t.Run("loss "+flags, func(t *testing.T) {
			s, p, worker := start(t, flags)
			s.Do("DEL", "job")
			p.await("could not stop " + worker + ": operation not permitted").say("").exits(76).printed("lock lost").hid("stopped")
		})
	}
	t.Run("leash killed", func(t *testing.T) {
		_, p, worker := start(t, "")
		p.signal(syscall.SIGKILL).await("could not stop " + worker).say("").exits(-1)
	})
	t.Run("TERM", func(t *testing.T) {
		s, p, worker := start(t, "")
		p.signal(syscall.SIGTERM).await("could not signal " + worker)
		s.script("job --wait 0.3", "true").exits(75)
		p.say("").exits(143)
	})
	t.Run("Ctrl-Z", func(t *testing.T) {
		t.Parallel()
		term := realSite(t).shell().enter(restricted + `"$LEASH" run job -- sh -c '` + other + `setsid sh -c "echo ask\"\"ing; read line"; echo went""on'`)
		term.expect("asking").press(ctrlZ).expect("could not suspend").enter("one").expect("wenton").neverShowed("Stopped")
	})
}
