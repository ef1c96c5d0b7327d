// Package link owns the connections to Redis, and turns a call on them into a reply or a classified failure.
package link

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
)

// Config describes a Link.
type Config struct {
	Options rueidis.ClientOption
	// Prefix starts the keys that the Link writes to probe the server.
	Prefix string
	// Outage is how long a call keeps trying while Redis cannot serve it.
	Outage time.Duration
	// Silence is how long a connection may stay mute before it is replaced, unless Options say otherwise.
	Silence time.Duration
	// Replicas is how many replicas must acknowledge a Replicated call, within ReplicaWait.
	Replicas    int
	ReplicaWait time.Duration
	// Log, unless nil, is told when an outage starts and ends. Aside runs it on another goroutine, as it may never return.
	Log   *zap.Logger
	Aside func(func())
}

// Link is a connection to a server, a Sentinel group or a Cluster. It connects on first use.
type Link struct {
	config  Config
	life    context.Context // its end closes every socket
	end     context.CancelFunc
	session atomic.Pointer[session] // set once, and again if the server turns out to be a Cluster
	masters sync.Map                // slot → address, as learnt from redirections

	born      time.Time
	anyServer *server // for all that the chart does not place: outside a Cluster, everything
	chart     atomic.Pointer[chart]
	chartedAt atomic.Int64 // by Link.now

	combiners sync.Map // by combined script
	keyspace  keyspace
	adopting  errand
	outages   outages

	ordinaryDepot, urgentDepot depot

	era    atomic.Pointer[era] // replaced under mu
	dial   dialFunc            // ties a socket to the era
	direct direct

	lacksRESP3 atomic.Bool

	inFlight      atomic.Int32
	onceInFlight  atomic.Int32 // those of them that must not run twice
	troubledUntil atomic.Int64 // Unix nanoseconds

	mu         sync.Mutex // orders Go against Close
	connecting *connecting
	goroutines sync.WaitGroup
}

type session struct {
	client    rueidis.Client
	clustered bool
}

func (s *session) lone() bool { return s.client.Mode() == rueidis.ClientModeStandalone }

type connecting struct {
	done chan struct{}
	err  error
}

// New returns a Link without connecting.
func New(config Config) *Link {
	l := &Link{config: config, born: time.Now(), anyServer: newServer(""), direct: direct{allowed: config.allowsDirect()}}
	l.ordinaryDepot = depot{shuttles: ordinaryShuttles, stops: map[string]*stop{}}
	l.urgentDepot = depot{shuttles: urgentShuttles, stops: map[string]*stop{}}
	l.life, l.end = context.WithCancel(context.Background())
	l.era.Store(l.newEra(time.Time{}))
	l.config.Options = l.safeOptions()
	return l
}

// Outage returns how long a call keeps trying while Redis cannot serve it.
func (l *Link) Outage() time.Duration { return l.config.Outage }

// Clustered reports whether Redis is a Cluster. It is false until the Link has connected.
func (l *Link) Clustered() bool {
	s := l.session.Load()
	return s != nil && s.clustered
}

// ShardTag is the argument that lets a script publish in the key's shard: the hash tag of its slot on a Cluster, else "".
func (l *Link) ShardTag(key string) string {
	if l.Clustered() {
		return "{" + keys.InSlot("", keys.Slot(key)) + "}"
	}
	return ""
}

// Nodes returns a client for the master, or for each node of a Cluster, replicas included, by address.
// It is empty until the Link has connected.
func (l *Link) Nodes() map[string]rueidis.Client {
	if s := l.session.Load(); s != nil {
		return s.client.Nodes()
	}
	return nil
}

// Connect makes one attempt to connect, unless the Link has connected before.
// Concurrent callers share the attempt, and it goes on if they give up.
func (l *Link) Connect(ctx context.Context, deadline time.Time) *Failure {
	if l.session.Load() != nil {
		return nil
	}
	began := l.now()
	failure := l.await(ctx, deadline, l.joinConnecting())
	if failure != nil {
		l.noteUnconnected(began, failure.Err)
	}
	return failure
}

// await waits for what must precede a call. attempt is nil after Close.
func (l *Link) await(ctx context.Context, deadline time.Time, attempt *connecting) *Failure {
	if attempt == nil {
		return &Failure{Err: errs.ErrClosed}
	}
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := context.DeadlineExceeded
	select {
	case <-attempt.done:
		err = attempt.err
	case <-bounded.Done():
	}
	if err != nil {
		return l.classify(ctx, unsentError{err})
	}
	return nil
}

func (l *Link) joinConnecting() *connecting {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return nil
	}
	if l.connecting == nil {
		attempt := &connecting{done: make(chan struct{})}
		l.connecting = attempt
		l.goroutines.Go(func() {
			defer close(attempt.done)
			s, err := l.negotiate()
			l.session.Store(s)
			if attempt.err = err; err != nil {
				l.mu.Lock()
				l.connecting = nil
				l.mu.Unlock()
			}
		})
	}
	return l.connecting
}

// open asks a lone address what it is, because rueidis would take miniredis for a Cluster.
func (l *Link) open() (*session, error) {
	options := l.options()
	if options.Sentinel.MasterSet != "" {
		var err error
		if options, err = l.vetSentinels(options); err != nil {
			return nil, explain(err, options)
		}
	} else if len(options.InitAddress) == 1 {
		if s, err := l.openLone(options); s != nil || err != nil {
			return s, err
		}
	}
	options.ForceSingleClient = false
	client, err := rueidis.NewClient(options)
	if err != nil {
		return nil, explain(err, options)
	}
	clustered := client.Mode() == rueidis.ClientModeCluster
	if clustered {
		l.drawChart(client.Nodes())
	}
	return &session{client: client, clustered: clustered}, nil
}

var lacksAuth = regexp.MustCompile(`unknown command .?auth\b`)

// explain turns a refusal that comes from naming the wrong kind of server into advice.
func explain(err error, options rueidis.ClientOption) error {
	text, masterSet := strings.ToLower(err.Error()), options.Sentinel.MasterSet
	switch {
	case lacksAuth.MatchString(text): // that refusal quotes the password
		return errs.Invalid("the server has no AUTH command: leave the login out")
	case strings.Contains(text, "select is not allowed"):
		return errs.Invalid("this Cluster has no database %d: leave the number out", options.SelectDB)
	case masterSet != "" && (errors.Is(err, rueidis.Nil) || strings.Contains(text, "no such master")):
		return errs.Invalid("the Sentinels know no master named %q", masterSet)
	case masterSet != "" && strings.Contains(text, "unknown command"):
		return errs.Invalid("with master_set the addresses must be Sentinels, and one is not a Sentinel")
	case masterSet == "" && strings.Contains(text, "cluster") && !strings.Contains(text, "noperm") && !Retryable(err):
		return errs.Invalid("several addresses must be a Cluster, or Sentinels with ?master_set=NAME: %v", err)
	}
	return err
}

// openLone returns nothing if the address is part of a Cluster.
func (l *Link) openLone(options rueidis.ClientOption) (*session, error) {
	forced := options.ForceSingleClient
	options.ForceSingleClient = true
	client, err := rueidis.NewClient(options)
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, explain(err, options)
	}
	protocol := "3"
	if options.AlwaysRESP2 {
		protocol = "2"
	}
	reply := client.Do(l.life, client.B().Arbitrary("HELLO", protocol).Build())
	hello, _ := reply.AsMap() // what refuses HELLO is a proxy, and behaves as one server
	mode := hello["mode"]
	switch name, _ := mode.ToString(); {
	case reply.Error() != nil && Retryable(reply.Error()):
		err = reply.Error()
	case name == "sentinel":
		err = errs.Invalid("%s is a Sentinel: add ?master_set=NAME to the URL", options.InitAddress[0])
	case name != "cluster" || forced:
		return &session{client: client}, nil
	}
	client.Close()
	return nil, err
}

// Report runs work that calls the user's logger, which may never return, away from its caller.
func (l *Link) Report(work func()) { l.config.Aside(work) }

// Go runs work on a goroutine that Close waits for. It reports false after Close.
func (l *Link) Go(work func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return false
	}
	l.goroutines.Go(work)
	return true
}

// Close fails every call in flight with ErrClosed, and waits for the Link's goroutines. It may be repeated.
func (l *Link) Close() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.goroutines.Wait()
	if s := l.session.Load(); s != nil {
		s.client.Close()
	}
	l.direct.mu.Lock()
	defer l.direct.mu.Unlock()
	l.direct.drop()
}
