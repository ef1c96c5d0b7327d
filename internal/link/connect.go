package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
)

// session is rueidis's client, which has the shared connection to each node. It never changes.
type session struct {
	client  rueidis.Client
	options rueidis.ClientOption // options have the protocol that the server really speaks.
}

func (s *session) clustered() bool { return s.client.Mode() == rueidis.ClientModeCluster }

// standalone reports whether the session has one plain address, with neither a Cluster nor Sentinels.
func (s *session) standalone() bool { return s.client.Mode() == rueidis.ClientModeStandalone }

// greeting is a server's reply to HELLO. It is empty if the server refuses HELLO, as a proxy does, or was not reached.
type greeting struct{ mode, version string }

// feignsRESP3 knows Kvrocks by a version from before RESP3. Kvrocks accepts that protocol
// but sends messages as plain arrays, on which rueidis panics beyond recovery.
func (g greeting) feignsRESP3() bool {
	digits, _, _ := strings.Cut(g.version, ".")
	major, err := strconv.Atoi(digits)
	return err == nil && major < 6
}

// Connect makes one attempt to connect, unless the Link has connected before.
// Concurrent callers share the attempt, and it goes on if they give up.
func (l *Link) Connect(ctx context.Context, deadline time.Time) *Failure {
	if l.session.Load() != nil {
		return nil
	}
	began := l.now()
	failure := l.await(ctx, deadline, l.connecting.Start(l.Go, l.connect))
	if failure != nil {
		l.noteUnconnected(began, failure.Err)
	}
	return failure
}

func (l *Link) connect() error {
	if l.session.Load() != nil {
		return nil // Another attempt succeeded after this caller had looked, and its session stands.
	}
	// A lone address is asked what it is, because rueidis would take miniredis for a Cluster.
	options := l.config.Options
	options.DialCtxFn = l.dialShared
	options.ForceSingleClient = options.Sentinel.MasterSet == "" && len(options.InitAddress) == 1
	return l.negotiate(options)
}

// negotiate starts the session. If the server needs another protocol or another kind of client, it connects again.
func (l *Link) negotiate(options rueidis.ClientOption) error {
	client, hello, err := l.open(options)
	switch {
	case !options.AlwaysRESP2 && (hello.feignsRESP3() || err != nil && strings.Contains(err.Error(), "NOPROTO")):
		options.AlwaysRESP2, err = true, nil
	case options.ForceSingleClient && hello.mode == "sentinel":
		err = errs.Invalid("%s is a Sentinel: add ?master_set=NAME to the URL", options.InitAddress[0])
	case options.ForceSingleClient && hello.mode == "cluster" && !l.config.Options.ForceSingleClient:
		options.ForceSingleClient = false
	case err == nil:
		l.keyspace.greeted.Store(hello.version != "" && !options.AlwaysRESP2)
		l.startSession(&session{client, options})
		return nil
	}
	if client != nil {
		client.Close()
	}
	if err != nil {
		return explain(err, options)
	}
	return l.negotiate(options)
}

// open connects, and asks the server what it is. As rueidis does, it may return a client along with an error.
func (l *Link) open(options rueidis.ClientOption) (client rueidis.Client, hello greeting, err error) {
	if options.Sentinel.MasterSet != "" {
		options, err = l.vetSentinels(options)
	}
	if err == nil {
		client, err = rueidis.NewClient(options)
	}
	if err != nil {
		return client, greeting{}, err
	}
	protocol := "3"
	if options.AlwaysRESP2 {
		protocol = "2"
	}
	a := l.askNodes(l.life, client, "HELLO", protocol)
	if !a.final {
		return client, greeting{}, a.err
	}
	fields, _ := a.reply.AsMap() // What refuses HELLO is a proxy, and behaves as one server.
	mode, version := fields["mode"], fields["version"]
	hello.mode, _ = mode.ToString()
	hello.version, _ = version.ToString()
	return client, hello, nil
}

// startSession loads a Cluster's slot map first, so that no call is counted against the wrong master.
func (l *Link) startSession(s *session) {
	if s.clustered() {
		l.slots.owners.Store(new(slotOwners))
		_ = l.loadSlots(s.client) // Calls work without the map, and a later refresh may get it.
	}
	l.session.Store(s)
}

var lacksAuth = regexp.MustCompile(`unknown command .?auth\b`)

// explain turns an error that comes from naming the wrong kind of server into advice.
func explain(err error, options rueidis.ClientOption) error {
	text, masterSet := strings.ToLower(err.Error()), options.Sentinel.MasterSet
	switch {
	case errors.Is(err, errs.ErrInvalid): // It is advice already.
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%w: the server hung up on HELLO. It may expect TLS, be a proxy whose Redis is down, "+
			"or be twemproxy, which leash cannot use", err)
	case lacksAuth.MatchString(text): // That refusal quotes the password, so it must not be passed on.
		return errs.Invalid("the server has no AUTH command: leave the login out")
	case strings.Contains(text, "select is not allowed"):
		return errs.Invalid("this Cluster has no database %d: leave the number out", options.SelectDB)
	case masterSet != "" && (errors.Is(err, rueidis.Nil) || strings.Contains(text, "no such master")):
		return errs.Invalid("the Sentinels know no master named %q", masterSet)
	case masterSet != "" && unknownCommand(err):
		return errs.Invalid("with master_set the addresses must be Sentinels, and one is not a Sentinel")
	case masterSet == "" && strings.Contains(text, "cluster") && !strings.Contains(text, "noperm") && !Retryable(err):
		return errs.Invalid("several addresses must be a Cluster, or Sentinels with ?master_set=NAME: %v", err)
	}
	return err
}
