package servers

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
	. "github.com/leash/leash/internal/test/harness"
	"github.com/leash/leash/internal/test/redistest"
)

// serves requires that c shares its locks with the fixture's other clients, in slots far apart.
func serves(f *Fixture, c *leash.Client) {
	f.Helper()
	f.OK(Receive(f, Go(func() error { return c.Ping(f.Ctx) })))
	other := f.Client()
	for _, name := range []string{InSlot("n", 0), InSlot("n", keys.Slots-1)} {
		hold := f.Caller(other, LockKind, name).Lock()
		waiting := f.Caller(c, LockKind, name).Wait()
		f.HandOver(hold, waiting)
	}
}

// failsAtOnce relies on the outage timeout being longer than the test's patience.
func failsAtOnce(f *Fixture, c *leash.Client) error {
	f.Helper()
	err := Receive(f, Go(func() error { return c.Ping(f.Ctx) }))
	if err == nil {
		f.Fatal("the client connected")
	}
	return errors.Join(err, f.Caller(c, LockKind, "n").Fails())
}

func addresses(servers []*redistest.Server) (list []string) {
	for _, s := range servers {
		list = append(list, s.Addr)
	}
	return list
}

func TestConnectStandalone(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	serves(f, f.Open("redis://"+s.Addr))
	serves(f, f.Open(s.Addr))
	serves(f, f.Open("valkey://"+s.Addr+"/"))
	serves(f, f.Connect(rueidis.ClientOption{InitAddress: []string{s.Addr}}))
}

func TestConnectUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "leash") // the test's own directory can be too long for a socket
	Equal(t, err, nil)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	f, _ := StartRedis(t, "--unixsocket", socket)
	serves(f, f.Open("unix://"+socket))
}

func TestConnectSentinelWithPasswords(t *testing.T) {
	t.Parallel()
	f, s := StartSentinel(t, "data@secret", "sentinel&secret")
	serves(f, f.Client())
	serves(f, f.Open("redis://:data%40secret@"+strings.Join(addresses(s.Sentinels), ",")+
		"?master_set=leash&sentinel_password=sentinel%26secret"))
	serves(f, f.Connect(rueidis.ClientOption{
		InitAddress: addresses(s.Sentinels), Password: "data@secret",
		Sentinel: rueidis.SentinelOption{MasterSet: "leash", Password: "sentinel&secret"},
	}))
	s.Sentinels[0].Kill()
	serves(f, f.Client())
}

func TestConnectSentinelMistakes(t *testing.T) {
	t.Parallel()
	f, s := StartSentinel(t, "", "")
	all := strings.Join(addresses(s.Sentinels), ",")
	for url, hint := range map[string]string{
		s.Sentinels[0].Addr:                     "master_set=NAME",
		all:                                     "master_set=NAME",
		all + "?master_set=other":               `no master named "other"`,
		s.Servers[0].Addr + "?master_set=leash": "not a Sentinel",
	} {
		err := failsAtOnce(f, f.Open(url))
		f.Is(err, leash.ErrInvalid)
		f.Mentions(err, hint)
	}
}

func TestConnectCluster(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 1)
	serves(f, f.Client())
	serves(f, f.Open(c.Servers[0].Addr))
	serves(f, f.Open(c.ReplicaOf(c.Servers[0]).Addr))
	serves(f, f.Connect(rueidis.ClientOption{InitAddress: addresses(c.Servers)}))
	f.Is(failsAtOnce(f, f.Open(c.Servers[0].Addr+"/3")), leash.ErrInvalid)
}

func TestConnectCommaSeparatedHosts(t *testing.T) {
	t.Parallel()
	f, c := StartCluster(t, 2, 0)
	serves(f, f.Open(strings.Join(addresses(c.Servers), ",")))
	serves(f, f.Open("redis://"+strings.Join(addresses(c.Servers), ", ")))

	err := failsAtOnce(f, f.Open(redistest.Start(t).Addr+","+redistest.Start(t).Addr))
	f.Is(err, leash.ErrInvalid)
	f.Mentions(err, "must be a Cluster, or Sentinels")
}

func TestConnectTLS(t *testing.T) {
	t.Parallel()
	s, roots := redistest.StartTLS(t)
	f := On(t, s)
	serves(f, f.Connect(rueidis.ClientOption{InitAddress: []string{s.TLSAddr}, TLSConfig: &tls.Config{RootCAs: roots}}))
	serves(f, f.Open("rediss://"+s.TLSAddr+"?skip_verify=true"))
	f.Mentions(failsAtOnce(f, f.Open("rediss://"+s.TLSAddr)), "certificate")
}

func TestConnectACLUser(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t, "--requirepass", "root-secret")
	f.Restrict("&app:*")
	serves(f, f.Client())
	serves(f, f.Connect(rueidis.ClientOption{InitAddress: []string{s.Addr}, Username: "app", Password: "app-secret"}))
}

func TestConnectDatabaseNumber(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	f.Caller(f.Open(s.Addr+"/3"), LockKind, "n").Lock()
	f.Caller(f.Open(s.Addr+"?db=3"), LockKind, "n").IsKeptOut()
	f.Caller(f.Connect(rueidis.ClientOption{InitAddress: []string{s.Addr}, SelectDB: 3}), LockKind, "n").IsKeptOut()
	f.Caller(f.Client(), LockKind, "n").IsFree()
	f.Mentions(failsAtOnce(f, f.Open(s.Addr+"/99")), "DB index")
}

func TestConnectRESP2(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	f.URL += "?protocol=2&client_name=old"
	w := f.Workload(0, 2*FaultLease)
	f.AwaitSubscribers(1, s.Node)
	w.IsRenewed()
	w.Finish()
	useTheRest(f, w.Holder)
	for line := range strings.Lines(s.Text("CLIENT", "LIST")) {
		if strings.Contains(line, " name=old ") && strings.Contains(line, "resp=3") {
			t.Fatalf("a connection speaks RESP3: %s", line)
		}
	}

	f, c := StartCluster(t, 2, 0)
	serves(f, f.Connect(rueidis.ClientOption{InitAddress: addresses(c.Servers), AlwaysRESP2: true}))
}

func TestMisspeltParameterIsNamed(t *testing.T) {
	f := At(t, "")
	_, err := leash.Open("redis://example.invalid:26379?masterset=leash")
	f.Is(err, leash.ErrInvalid)
	f.Mentions(err, `"masterset"`)
	f.Mentions(err, "master_set")
}

func TestBadPasswordFailsAtOnceAndIsNeverShown(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-hunter2", "wrong-hunter2"
	f, s := StartRedis(t, "--requirepass", right)
	sentinels, _ := StartSentinel(t, right, right)
	shards, _ := StartCluster(t, 2, 0, "--requirepass", right)
	badPassword := url.UserPassword("", wrong)
	logger, logs := RecordLog()
	var shown []string
	for _, url := range []string{
		s.Addr,
		f.URLAs(badPassword),
		f.URLAs(badPassword) + "?protocol=2",
		f.URLAs(url.UserPassword("nobody", right)),
		shards.URLAs(nil),
		shards.URLAs(badPassword),
		sentinels.URLAs(badPassword),
		strings.Replace(sentinels.URL, "sentinel_password="+right, "sentinel_password="+wrong, 1),
	} {
		err := failsAtOnce(f, f.Open(url, logger))
		f.IsOutage(err)
		if text := err.Error(); !strings.Contains(text, "WRONGPASS") && !strings.Contains(text, "NOAUTH") {
			t.Errorf("%s: the error does not give the cause: %v", url, err)
		}
		shown = append(shown, err.Error())
	}

	// The password changes under a holder, whose renewals and loss are logged.
	hold := f.Caller(f.Client(logger, leash.WithLease(FaultLease)), LockKind, "n").Lock()
	s.Do("CONFIG", "SET", "requirepass", "another")
	s.Do("CLIENT", "KILL", "TYPE", "normal")
	f.IsLost(hold)
	f.Eventually("the loss to be logged", func() bool { return logs.FilterMessageSnippet("lost a lock").Len() > 0 })
	for _, entry := range logs.All() {
		shown = append(shown, fmt.Sprint(entry.Message, entry.ContextMap()))
	}
	for _, text := range shown {
		if strings.Contains(text, "hunter2") {
			t.Errorf("a password is shown: %s", text)
		}
	}
}

func TestRefusedDirectConnectionIsNotDialledAgain(t *testing.T) {
	f, s := StartRedis(t)
	s.Do("ACL", "SETUSER", "app", "on", ">old", "~*", "&*", "+@all")
	own := f.Caller(f.Open("redis://app:old@"+s.Addr), LockKind, "n")
	own.IsFree()
	s.Do("ACL", "SETUSER", "app", "resetpass", ">new")
	s.Do("CONFIG", "RESETSTAT")
	dials := func(n string) bool {
		return strings.Contains(s.Text("INFO", "stats"), "total_connections_received:"+n+"\r")
	}
	f.Eventually("a dial", func() bool {
		for range 40 {
			own.IsFree()
		}
		return !dials("0")
	})
	for range 500 {
		own.IsFree()
	}
	Equal(f, dials("1"), true)
}
