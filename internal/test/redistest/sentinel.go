package redistest

import (
	"fmt"
	"net/url"
	"strconv"
	"testing"
	"time"
)

const (
	masterSet     = "leash"
	sentinelCount = 3
	publishPeriod = "200" // ms
)

// Sentinel is a master and a replica watched by three sentinels.
type Sentinel struct {
	// Servers holds the first master and the first replica.
	Servers []*Server
	// Sentinels holds the sentinel processes.
	Sentinels []*Server

	tb testing.TB
}

// StartSentinel runs the master set "leash" until the test ends, and returns
// once it can fail over. A master is down after a second of silence. password
// guards the data servers and sentinelPassword the sentinels; either may be "".
func StartSentinel(tb testing.TB, password, sentinelPassword string) *Sentinel {
	tb.Helper()
	master := Start(tb, passwordArgs(password)...)
	s := &Sentinel{tb: tb, Servers: []*Server{master, master.AddReplica()}}
	for range sentinelCount {
		s.Sentinels = append(s.Sentinels, startWatcher(master, sentinelPassword))
	}
	Eventually(tb, "the sentinels to find the replica and each other", func() bool {
		return allLive(s.Sentinels, func(w *Server) bool {
			return w.countHealthy("REPLICAS") == 1 && w.countHealthy("SENTINELS") == sentinelCount-1
		})
	})
	return s
}

// URL returns a redis:// URL that names the sentinels, the master set and the
// passwords. rueidis.ParseURL ignores its sentinel_password parameter.
func (s *Sentinel) URL() string {
	query := url.Values{"master_set": {masterSet}}
	if password := s.Sentinels[0].password; password != "" {
		query.Set("sentinel_password", password)
	}
	return serversURL(s.Sentinels, s.Servers[0].password, query)
}

// Master returns the server that all live sentinels name as the master. That is
// a dead server until the replica is promoted.
func (s *Sentinel) Master() *Server {
	s.tb.Helper()
	return awaitAny(s.tb, "agreement on the master", s.Servers, s.elected)
}

// Replica returns the other server, once it is following the master.
func (s *Sentinel) Replica() *Server {
	s.tb.Helper()
	master := s.Master()
	return awaitAny(s.tb, "a replica of "+master.Addr, s.Servers, func(r *Server) bool { return r.follows(master) })
}

// Failover forces the replica's promotion and returns it once all live
// sentinels agree. The old master goes on accepting writes, which will be lost,
// until the sentinels demote it: within about two seconds, or ten to twenty
// before Redis 7. Replica waits for that.
func (s *Sentinel) Failover() *Server {
	s.tb.Helper()
	replica := s.Replica()
	leader := awaitAny(s.tb, "a live sentinel", s.Sentinels, (*Server).live)
	// A sentinel undoes a promotion that it has not heard of within four of its publish periods.
	for _, w := range s.Sentinels {
		if w != leader && w.live() {
			w.tune("publish-period", "10000")
			defer w.tune("publish-period", publishPeriod)
		}
	}
	var asked time.Time
	Eventually(s.tb, replica.Addr+" to take over", func() bool {
		if replica.isMaster() {
			return s.elected(replica)
		}
		// Refused until the sentinel has fresh news of the replica, and
		// abandoned if it outlasts the failover timeout.
		if time.Since(asked) > 5*time.Second && leader.peek("SENTINEL", "FAILOVER", masterSet) == "OK" {
			asked = time.Now()
		}
		return false
	})
	return replica
}

// AwaitPromotion returns the successor of a killed or paused master once all
// live sentinels agree.
func (s *Sentinel) AwaitPromotion(deadMaster *Server) *Server {
	s.tb.Helper()
	return awaitAny(s.tb, "a successor to "+deadMaster.Addr, s.Servers, func(r *Server) bool {
		return r != deadMaster && r.isMaster() && s.elected(r)
	})
}

// elected reports whether every live sentinel has switched to server. The
// leader's GET-MASTER-ADDR-BY-NAME would name it earlier, before clients have
// been told.
func (s *Sentinel) elected(server *Server) bool {
	return allLive(s.Sentinels, func(w *Server) bool {
		reply, err := w.Try("SENTINEL", "MASTER", masterSet)
		if err != nil {
			return false
		}
		master, err := reply.AsStrMap()
		return err == nil && master["port"] == strconv.Itoa(server.port)
	})
}

// startWatcher runs one sentinel process.
func startWatcher(master *Server, password string) *Server {
	master.tb.Helper()
	settings := []string{
		fmt.Sprintf("sentinel monitor %s %s %d %d", masterSet, host, master.port, sentinelCount/2+1),
		fmt.Sprintf("sentinel down-after-milliseconds %s 1000", masterSet),
		fmt.Sprintf("sentinel failover-timeout %s 3000", masterSet),
	}
	if master.password != "" {
		settings = append(settings, fmt.Sprintf("sentinel auth-pass %s %q", masterSet, master.password))
	}
	w := start(master.tb, append(passwordArgs(password), "--sentinel"), func(*Server) []string { return settings })
	// The short tilt period keeps a stall on a busy machine from
	// suspending failovers for 30 seconds.
	w.tune("publish-period", publishPeriod, "info-period", "500", "tilt-period", "1000")
	return w
}

// tune sets a sentinel's timers, which are fixed before Redis 7.
func (s *Server) tune(settings ...string) {
	s.tb.Helper()
	if majorVersion(s.tb, s.binary) >= 7 {
		s.Do(append([]string{"SENTINEL", "DEBUG"}, settings...)...)
	}
}

// countHealthy asks a sentinel how many REPLICAS or SENTINELS it can reach.
func (s *Server) countHealthy(kind string) int {
	s.tb.Helper()
	reply := s.Do("SENTINEL", kind, masterSet)
	peers, err := reply.ToArray()
	s.check([]string{"SENTINEL", kind}, err)
	healthy := 0
	for _, peer := range peers {
		fields, _ := peer.AsStrMap() // no fields, not healthy
		if flags := fields["flags"]; flags == "sentinel" || flags == "slave" && fields["master-link-status"] == "ok" {
			healthy++
		}
	}
	return healthy
}

func passwordArgs(password string) []string {
	if password == "" {
		return nil
	}
	return []string{"--requirepass", password}
}
