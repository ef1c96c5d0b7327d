// Package peer drives one leash.Client by lines of JSON. It must compile against the first release.
package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
)

// Config is the first line of the input.
type Config struct {
	Label string
	URL   string
	Lease time.Duration
	// Ledger is the address of another server, which keeps what the locks guard.
	Ledger string
}

// Request is each later line. It runs on a goroutine of its own.
type Request struct {
	ID     int
	Op     string // a key of Ops
	Lock   Lock
	Name   string // of a latch or a sequence
	Count  int
	Of     int    // the earlier request whose hold this one uses, or which it cancels
	Import string // an exported hold
}

// Reply answers the Request with the same ID.
type Reply struct {
	ID          int
	Err         string
	NotAcquired bool
	Number      int64 // a token or a count
	Text        string
	Values      []string
}

// Op serves one kind of request.
type Op func(*Peer, context.Context, Request) (Reply, error)

// Ops has the requests that a peer serves.
var Ops = map[string]Op{
	"cancel":     (*Peer).cancel,
	"lock":       (*Peer).lock,
	"unlock":     (*Peer).unlock,
	"export":     (*Peer).export,
	"contend":    (*Peer).contend,
	"set latch":  (*Peer).setLatch,
	"count down": (*Peer).countDown,
	"wait":       (*Peer).wait,
	"draw":       (*Peer).draw,
}

// Peer is a Client, and what its requests have left open.
type Peer struct {
	Client *leash.Client
	label  string
	ledger rueidis.Client

	mu      sync.Mutex // guards the maps, which go by request ID, and the output
	holds   map[int]*leash.Hold
	cancels map[int]context.CancelFunc
}

// Serve answers requests until the input ends.
func Serve(in io.Reader, out io.Writer) error {
	requests, replies := json.NewDecoder(in), json.NewEncoder(out)
	var config Config
	if err := requests.Decode(&config); err != nil {
		return err
	}
	client, err := leash.Open(config.URL, leash.WithLabel(config.Label), leash.WithLease(config.Lease))
	if err != nil {
		return err
	}
	defer client.Close()
	ledger, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{config.Ledger}, ForceSingleClient: true, DisableCache: true, PipelineMultiplex: -1,
	})
	if err != nil {
		return err
	}
	defer ledger.Close()
	p := &Peer{
		Client: client, label: config.Label, ledger: ledger,
		holds: map[int]*leash.Hold{}, cancels: map[int]context.CancelFunc{},
	}

	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancel(context.Background())
	defer stop()
	for {
		var request Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(serving)
		p.mu.Lock()
		p.cancels[request.ID] = cancel
		p.mu.Unlock()
		running.Go(func() {
			reply := p.answer(ctx, request)
			p.mu.Lock()
			defer p.mu.Unlock()
			_ = replies.Encode(reply) // it fails only if the test has gone
		})
	}
}

func (p *Peer) answer(ctx context.Context, r Request) Reply {
	op, known := Ops[r.Op]
	if !known {
		return Reply{ID: r.ID, Err: fmt.Sprintf("unknown op %q", r.Op)}
	}
	reply, err := op(p, ctx, r)
	if reply.ID = r.ID; err != nil {
		reply.Err, reply.NotAcquired = err.Error(), errors.Is(err, leash.ErrNotAcquired)
	}
	return reply
}

func (p *Peer) cancel(_ context.Context, r Request) (Reply, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancels[r.Of]()
	return Reply{}, nil
}

// Hold returns the hold that the request with that ID got, or nil.
func (p *Peer) Hold(id int) *leash.Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.holds[id]
}

// Keep lets later requests name the hold by id.
func (p *Peer) Keep(id int, hold *leash.Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds[id] = hold
}
