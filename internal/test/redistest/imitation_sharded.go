package redistest

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"sync/atomic"
	"testing"
)

// Enterprise imitates a database of Redis Enterprise, Redis Cloud or Azure's Enterprise policy:
// it says that it is standalone and, once sharded, refuses a script whose keys span slots.
type Enterprise struct {
	*Imitation
	// Server holds all the data.
	Server *Server

	slotOf   atomic.Pointer[func(key string) int]
	refusals atomic.Int64
}

// StartEnterprise runs a database that is not sharded yet. config is as for [Start].
func StartEnterprise(tb testing.TB, config ...string) *Enterprise {
	tb.Helper()
	e := &Enterprise{Server: Start(tb, config...)}
	e.Imitation = Imitate(tb, e.behave)
	return e
}

// Shard makes the database hash its keys by slotOf from now on. Data and connections stay.
func (e *Enterprise) Shard(slotOf func(key string) int) { e.slotOf.Store(&slotOf) }

// Refusals counts the scripts that were answered with CROSSSLOT.
func (e *Enterprise) Refusals() int64 { return e.refusals.Load() }

func (e *Enterprise) behave(conn *Conn, command Command) []byte {
	slotOf, keys := e.slotOf.Load(), command.Keys()
	if slotOf != nil && slices.ContainsFunc(keys, func(key string) bool { return (*slotOf)(key) != (*slotOf)(keys[0]) }) {
		e.refusals.Add(1)
		return Refusal("ERR CROSSSLOT Keys in request don't hash to the same slot")
	}
	return conn.Pass(e.Server.Addr, command)
}

// Envoy imitates Envoy's Redis proxy over standalone servers. It hashes a command's first key whole, and checks no other.
// It speaks RESP2, and has no SUBSCRIBE and no WAIT.
type Envoy struct {
	*Imitation
	Shards []*Server

	inUse        atomic.Int64
	lose, refuse atomic.Int64
}

// StartEnvoy runs a proxy with so many shards.
func StartEnvoy(tb testing.TB, shards int) *Envoy {
	tb.Helper()
	e := &Envoy{}
	for range shards {
		e.Shards = append(e.Shards, Start(tb))
	}
	e.Use(shards)
	e.Imitation = Imitate(tb, e.behave)
	return e
}

// Use spreads the keys over the first so many shards from now on. It moves no data.
func (e *Envoy) Use(shards int) { e.inUse.Store(int64(shards)) }

// ShardOf returns the server that gets the commands whose first key is key.
func (e *Envoy) ShardOf(key string) *Server {
	return e.Shards[int64(sha256.Sum256([]byte(key))[0])%e.inUse.Load()]
}

// LoseReplies answers "upstream failure" to the next so many commands that succeed on a shard.
func (e *Envoy) LoseReplies(count int64) { e.lose.Store(count) }

// RefuseCommands answers "no upstream host" to the next so many commands that are meant for a shard.
func (e *Envoy) RefuseCommands(count int64) { e.refuse.Store(count) }

func (e *Envoy) behave(conn *Conn, command Command) []byte {
	switch name := command.Name(); {
	case name == "PING":
		return []byte("+PONG\r\n")
	case len(command.Keys()) == 0, slices.Contains(unknownToEnvoy, name):
		return Refusal("ERR unknown command '" + command[0] + "', with args beginning with: ")
	case e.refuse.Add(-1) >= 0:
		return Refusal("no upstream host")
	case e.lose.Load() <= 0:
		return conn.Pass(e.ShardOf(command.Keys()[0]).Addr, command)
	}
	reply := conn.Forward(e.ShardOf(command.Keys()[0]).Addr, command)
	if !bytes.HasPrefix(reply, []byte("-")) && e.lose.Add(-1) >= 0 {
		return Refusal("upstream failure")
	}
	return reply
}

var unknownToEnvoy = []string{
	"HELLO", "CLIENT", "CLUSTER", "CONFIG", "INFO", "SCAN", "SCRIPT", "WAIT", "SUBSCRIBE", "SSUBSCRIBE", "PSUBSCRIBE",
}

// Disguise returns an address of a Cluster's node at which HELLO says "standalone".
func Disguise(tb testing.TB, node *Server) *Imitation {
	tb.Helper()
	return Imitate(tb, func(conn *Conn, command Command) []byte {
		reply := conn.Forward(node.Addr, command)
		if command.Name() == "HELLO" {
			return bytes.Replace(reply, []byte("$7\r\ncluster\r\n"), []byte("$10\r\nstandalone\r\n"), 1)
		}
		return reply
	})
}
