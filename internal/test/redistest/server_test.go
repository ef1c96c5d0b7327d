package redistest

import (
	"net"
	"testing"

	"github.com/alicebob/miniredis/v2"
)

func TestNode(t *testing.T) {
	for name, addr := range map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"server":    func(t *testing.T) string { return Start(t).Addr },
	} {
		t.Run(name, func(t *testing.T) {
			n := Dial(t, addr(t))
			equal(t, "absent key", n.Text("GET", "n"), "")
			equal(t, "INCR", n.Int("INCR", "n"), 1)
			equal(t, "GET", n.Int("GET", "n"), 1)
			n.Do("HSET", "h", "f", "txt:v")
			equal(t, "hash", n.Hash("h"), map[string]string{"f": "txt:v"})
			equal(t, "HMGET", n.Strings("HMGET", "h", "f", "g"), []string{"txt:v", ""})
			n.Do("ZADD", "z", "2", "m")
			equal(t, "ZRANGE", n.Strings("ZRANGE", "z", "0", "-1", "WITHSCORES"), []string{"m", "2"})
			equal(t, "keys", n.Keys(), []string{"h", "n", "z"})
			_, err := n.Try("INCR", "h")
			equal(t, "INCR of a hash failed", err != nil, true)
		})
	}
}

func TestRestartKeepsPortAndSavedData(t *testing.T) {
	s := Start(t)
	other := Dial(t, s.Addr)
	s.Do("DEBUG", "SET-ACTIVE-EXPIRE", "0")
	s.Do("SET", "saved", "1")
	s.Do("SAVE")
	s.Do("SET", "lost", "1")
	equal(t, "calls", s.Calls("SET", "save"), 3)
	equal(t, "all calls", s.Calls(), s.Calls())

	s.Kill()
	claim, err := net.ListenPacket("udp4", s.Addr)
	if err == nil {
		_ = claim.Close()
		t.Fatal("the port of a dead server is not reserved")
	}
	s.Restart()
	equal(t, "keys", other.Keys(), []string{"saved"})
}

func TestReplicaWithPassword(t *testing.T) {
	s := Start(t, "--requirepass", "p@ss word")
	setThrough(t, s.URL(), "k", nil)
	replica := s.AddReplica()
	equal(t, "copied keys", replica.Keys(), []string{"k"})

	replica.Pause()
	s.Do("INCR", "k")
	equal(t, "WAIT while paused", s.Int("WAIT", "1", "20"), 0)
	replica.Resume()
	equal(t, "WAIT", s.Int("WAIT", "1", "10000"), 1)
	replica.Pause() // cleanup must cope
}
