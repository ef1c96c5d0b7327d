package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/leash/leash"
)

const podVariable = "LEASH_JOBS_POD"

// order tells a child process what to be.
type order struct {
	Role, ID    string
	URL, Prefix string
	Detours     map[string]string
	Lease       time.Duration
}

// report is a line of a pod's output. Processes share no clock but the wall's.
type report struct {
	Pod, What string
	Number    int64 // a period or a term
	Text      string
	At        time.Time
}

// roles are what a pod can be. Each ends with its client, which shuts down when the pod's input ends.
var roles = map[string]func(*self) error{"cron": beCron, "stuck": beStuck, "candidate": beCandidate}

// self is a pod's view of itself.
type self struct {
	order
	client *leash.Client
	input  <-chan time.Time
}

// tell is safe for concurrent use, as it makes one short write.
func (p *self) tell(r report) {
	r.Pod = p.ID
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		log.Fatal(err)
	}
}

// bePod reports whether this process is a child, and if so plays its role.
func bePod() bool {
	encoded := os.Getenv(podVariable)
	if encoded == "" {
		return false
	}
	input := make(chan time.Time, 1)
	p := &self{input: input}
	err := json.Unmarshal([]byte(encoded), &p.order)
	if err == nil {
		p.client, err = connect(p.URL, p.Prefix, p.Detours, leash.WithLease(p.Lease))
	}
	if err != nil {
		log.Fatal(err)
	}
	stopped := start(func() error {
		for lines, at := json.NewDecoder(os.Stdin), (time.Time{}); lines.Decode(&at) == nil; {
			input <- at
		}
		close(input)
		return p.client.Shutdown(context.Background())
	})
	if err := roles[p.Role](p); err != nil {
		log.Fatal(p.ID, ": ", err)
	}
	if err := <-stopped; err != nil {
		log.Fatal(p.ID, ": ", err)
	}
	return true
}

// fleet is a test's pods, and all that they have reported.
type fleet struct {
	*scene
	mu      sync.Mutex
	reports []report
}

// pod is a child process.
type pod struct {
	process *os.Process
	input   io.WriteCloser
	wait    func() error // until it has ended, and its reports are in
}

func (f *fleet) launch(role, id string, lease time.Duration, n network) *pod {
	f.Helper()
	encoded, encodeErr := json.Marshal(order{role, id, f.url, f.prefix, n.detours(), lease})
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), podVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	child.Stderr = os.Stderr
	input, inErr := child.StdinPipe()
	output, outErr := child.StdoutPipe()
	f.is(errors.Join(encodeErr, inErr, outErr, child.Start()), nil)
	ended := start(func() error {
		for lines := json.NewDecoder(output); ; {
			var r report
			if lines.Decode(&r) != nil {
				return child.Wait()
			}
			f.mu.Lock()
			f.reports = append(f.reports, r)
			f.mu.Unlock()
		}
	})
	p := &pod{child.Process, input, sync.OnceValue(func() error { return <-ended })}
	f.Cleanup(p.kill)
	return p
}

// kill is kill -9.
func (p *pod) kill() { _, _ = p.process.Kill(), p.wait() }

func (f *fleet) shutDown(p *pod) {
	f.Helper()
	f.is(p.input.Close(), nil)
	f.is(await(f.scene, "a pod's exit", start(p.wait)), nil)
}

func (f *fleet) heard(what string) []report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.reports), func(r report) bool { return r.What != what })
}

func (f *fleet) awaitReports(what string, count int) {
	f.Helper()
	f.eventually("the pods to report "+what, func() bool { return len(f.heard(what)) >= count })
}
