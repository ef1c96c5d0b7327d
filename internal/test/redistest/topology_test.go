package redistest

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/redis/rueidis"
)

func TestTLS(t *testing.T) {
	s, roots := StartTLS(t)
	for name, addr := range map[string]string{host: s.TLSAddr, "localhost": NewProxy(t, s.TLSAddr).Addr} {
		setThrough(t, "rediss://"+addr, name, func(o *rueidis.ClientOption) {
			o.TLSConfig = &tls.Config{RootCAs: roots, ServerName: name}
		})
	}
	equal(t, "keys", s.Keys(), []string{host, "localhost"})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 3, 1, "--requirepass", "secret")
	equal(t, "masters", len(c.Masters()), 3)
	setThrough(t, c.URL(), "{b}1", nil)
	from, to := c.MasterOf("b"), c.Servers[1]
	equal(t, "owner of a low slot", from.Addr, c.Servers[0].Addr)
	from.Do("SET", "{b}2", "1")

	m := c.BeginMigration("b", to)
	m.MoveKeys("{b}1")
	_, err := from.Try("GET", "{b}1")
	equal(t, "got ASK", err != nil && strings.HasPrefix(err.Error(), "ASK"), true)
	equal(t, "keys left", from.Keys(), []string{"{b}2"})
	m.Finish()
	equal(t, "owner after migration", c.MasterOf("b").Addr, to.Addr)

	replica := c.ReplicaOf(to)
	equal(t, "new master", c.Failover(to).Addr, replica.Addr)
	equal(t, "keys", replica.Keys(), []string{"{b}1", "{b}2"})

	heir := c.ReplicaOf(from)
	from.Kill()
	equal(t, "promoted", c.AwaitPromotion(from).Addr, heir.Addr)
	equal(t, "live masters", len(c.Masters()), 3)
	from.Restart()
	equal(t, "rejoined", c.ReplicaOf(heir).Addr, from.Addr)
}

func TestClusterOfOne(t *testing.T) {
	t.Parallel()
	setThrough(t, StartCluster(t, 1, 0).URL(), "k", nil)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t, "data", "watch")
	equal(t, "URL ending", strings.HasSuffix(s.URL(), "&master_set=leash&sentinel_password=watch"), true)
	replica := s.Replica()
	equal(t, "new master", s.Failover().Addr, replica.Addr)
	setThrough(t, s.URL(), "k", func(o *rueidis.ClientOption) { o.Sentinel.Password = "watch" })
	equal(t, "keys", s.Master().Keys(), []string{"k"})
}

func TestSentinelPromotion(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t, "", "")
	master, replica := s.Master(), s.Replica()
	master.Kill()
	equal(t, "promoted", s.AwaitPromotion(master).Addr, replica.Addr)
}
