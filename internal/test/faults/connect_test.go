package faults

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

func (f *fixture) fromOptions(conn rueidis.ClientOption) *leash.Client {
	f.Helper()
	return f.adopt(leash.New(conn, f.defaults()...))
}

// serves requires that c shares its locks with the fixture's other clients, in slots far apart.
func (f *fixture) serves(c *leash.Client) {
	f.Helper()
	f.ok(receive(f, start(func() error { return c.Ping(f.ctx) })))
	other := f.client()
	for _, name := range []string{inSlot("n", 0), inSlot("n", keys.Slots-1)} {
		hold := f.seat(other, lockKind, name).lock()
		waiting := f.seat(c, lockKind, name).wait()
		f.ok(hold.Unlock())
		f.ok(f.granted(waiting).Unlock())
	}
}

// failsAtOnce relies on the outage timeout being longer than the test's patience.
func (f *fixture) failsAtOnce(c *leash.Client) error {
	f.Helper()
	err := receive(f, start(func() error { return c.Ping(f.ctx) }))
	if err == nil {
		f.Fatal("the client connected")
	}
	return errors.Join(err, receive(f, f.seat(c, lockKind, "n").begin()).err)
}

func addresses(servers []*redistest.Server) (list []string) {
	for _, s := range servers {
		list = append(list, s.Addr)
	}
	return list
}

func TestConnectStandalone(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.serves(f.open("redis://" + s.Addr))
	f.serves(f.open("valkey://" + s.Addr + "/"))
	f.serves(f.fromOptions(rueidis.ClientOption{InitAddress: []string{s.Addr}}))
}

func TestConnectBareHostAndPort(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.serves(f.open(s.Addr))
}

func TestConnectUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "leash") // the test's own directory can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	f, _ := standalone(t, "--unixsocket", socket)
	f.serves(f.open("unix://" + socket))
}

func TestConnectSentinelWithPasswords(t *testing.T) {
	t.Parallel()
	f, s := sentinel(t, "data@secret", "sentinel&secret")
	f.serves(f.client())
	f.serves(f.open("redis://:data%40secret@" + strings.Join(addresses(s.Sentinels), ",") +
		"?master_set=leash&sentinel_password=sentinel%26secret"))
	f.serves(f.fromOptions(rueidis.ClientOption{
		InitAddress: addresses(s.Sentinels), Password: "data@secret",
		Sentinel: rueidis.SentinelOption{MasterSet: "leash", Password: "sentinel&secret"},
	}))
	s.Sentinels[0].Kill()
	f.serves(f.client())
}

func TestConnectSentinelMistakes(t *testing.T) {
	t.Parallel()
	f, s := sentinel(t, "", "")
	all := strings.Join(addresses(s.Sentinels), ",")
	for url, hint := range map[string]string{
		s.Sentinels[0].Addr:                     "master_set=NAME",
		all:                                     "master_set=NAME",
		all + "?master_set=other":               `no master named "other"`,
		s.Servers[0].Addr + "?master_set=leash": "not a Sentinel",
	} {
		err := f.failsAtOnce(f.open(url))
		f.is(err, leash.ErrInvalid)
		f.mentions(err, hint)
	}
}

func TestConnectCluster(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 1)
	f.serves(f.client())
	f.serves(f.open(c.Servers[0].Addr))
	f.serves(f.open(c.ReplicaOf(c.Servers[0]).Addr))
	f.serves(f.fromOptions(rueidis.ClientOption{InitAddress: addresses(c.Servers)}))
	f.is(f.failsAtOnce(f.open(c.Servers[0].Addr+"/3")), leash.ErrInvalid)
}

func TestConnectCommaSeparatedHosts(t *testing.T) {
	t.Parallel()
	f, c := steadyCluster(t, 2, 0)
	f.serves(f.open(strings.Join(addresses(c.Servers), ",")))
	f.serves(f.open("redis://" + strings.Join(addresses(c.Servers), ", ")))

	err := f.failsAtOnce(f.open(redistest.Start(t).Addr + "," + redistest.Start(t).Addr))
	f.is(err, leash.ErrInvalid)
	f.mentions(err, "must be a Cluster, or Sentinels")
}

func TestConnectTLS(t *testing.T) {
	t.Parallel()
	s, roots := redistest.StartTLS(t)
	f := onServer(t, s)
	f.serves(f.fromOptions(rueidis.ClientOption{InitAddress: []string{s.TLSAddr}, TLSConfig: &tls.Config{RootCAs: roots}}))
	f.serves(f.open("rediss://" + s.TLSAddr + "?skip_verify=true"))
	f.mentions(f.failsAtOnce(f.open("rediss://"+s.TLSAddr)), "certificate")
}

func TestConnectACLUser(t *testing.T) {
	t.Parallel()
	f, s := standalone(t, "--requirepass", "root-secret")
	f.restrict("&app:*", s)
	f.serves(f.client())
	f.serves(f.fromOptions(rueidis.ClientOption{InitAddress: []string{s.Addr}, Username: "app", Password: "app-secret"}))
}

func TestConnectDatabaseNumber(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.seat(f.open(s.Addr+"/3"), lockKind, "n").lock()
	f.seat(f.open(s.Addr+"?db=3"), lockKind, "n").isKeptOut()
	f.seat(f.fromOptions(rueidis.ClientOption{InitAddress: []string{s.Addr}, SelectDB: 3}), lockKind, "n").isKeptOut()
	f.seat(f.client(), lockKind, "n").isFree()
	f.mentions(f.failsAtOnce(f.open(s.Addr+"/99")), "DB index")
}

func TestConnectRESP2(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	f.url += "?protocol=2&client_name=old"
	scene := f.stage(0, 2*shortLease)
	f.awaitSubscriber(s)
	scene.isRenewed()
	scene.finish()
	useTheRest(f, scene.holder)
	for line := range strings.Lines(s.Text("CLIENT", "LIST")) {
		if strings.Contains(line, " name=old ") && strings.Contains(line, "resp=3") {
			t.Fatalf("a connection speaks RESP3: %s", line)
		}
	}

	f, c := steadyCluster(t, 2, 0)
	f.serves(f.fromOptions(rueidis.ClientOption{InitAddress: addresses(c.Servers), AlwaysRESP2: true}))
}

func TestMisspeltParameterIsNamed(t *testing.T) {
	f := newFixture(t, "", nil)
	_, err := leash.Open("redis://example.invalid:26379?masterset=leash")
	f.is(err, leash.ErrInvalid)
	f.mentions(err, `"masterset"`)
	f.mentions(err, "master_set")
}

func TestBadPasswordFailsAtOnceAndIsNeverShown(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-hunter2", "wrong-hunter2"
	f, s := standalone(t, "--requirepass", right)
	sentinels, _ := sentinel(t, right, right)
	shards, _ := steadyCluster(t, 2, 0, "--requirepass", right)
	badPassword := url.UserPassword("", wrong)
	logger, logs := recordLog()
	var shown []string
	for _, url := range []string{
		s.Addr,
		f.withUser(badPassword),
		f.withUser(badPassword) + "?protocol=2",
		f.withUser(url.UserPassword("nobody", right)),
		shards.withUser(nil),
		shards.withUser(badPassword),
		sentinels.withUser(badPassword),
		strings.Replace(sentinels.url, "sentinel_password="+right, "sentinel_password="+wrong, 1),
	} {
		err := f.failsAtOnce(f.open(url, logger))
		f.outage(err)
		if text := err.Error(); !strings.Contains(text, "WRONGPASS") && !strings.Contains(text, "NOAUTH") {
			t.Errorf("%s: the error does not give the cause: %v", url, err)
		}
		shown = append(shown, err.Error())
	}

	// The password changes under a holder, whose renewals and loss are logged.
	hold := f.seat(f.client(logger, leash.WithLease(shortLease)), lockKind, "n").lock()
	s.Do("CONFIG", "SET", "requirepass", "another")
	s.Do("CLIENT", "KILL", "TYPE", "normal")
	f.isLost(hold)
	f.eventually("the loss to be logged", func() bool { return logs.FilterMessageSnippet("lost a lock").Len() > 0 })
	for _, entry := range logs.All() {
		shown = append(shown, fmt.Sprint(entry.Message, entry.ContextMap()))
	}
	for _, text := range shown {
		if strings.Contains(text, "hunter2") {
			t.Errorf("a password is shown: %s", text)
		}
	}
}
