package products

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func disguisedCluster(t *testing.T, replicasEach int) *fixture {
	t.Parallel()
	c := redistest.StartCluster(t, 2, replicasEach, "--cluster-node-timeout", "60000")
	return newFixture(t, redistest.Disguise(t, c.Masters()[0]).URL())
}

func TestClusterThatSaysStandalone(t *testing.T) {
	disguisedCluster(t, 0).everythingWorks(awkwardNames)
}

func TestClusterThatSaysStandaloneWithReplicaAck(t *testing.T) {
	f := disguisedCluster(t, 1)
	for _, name := range awkwardNames {
		f.ok(f.lock(f.client(leash.WithReplicaAck(1, patience/3)).GetLock(name)).Unlock())
	}
}

func TestClusterThatSaysStandaloneAndLacksRESP3(t *testing.T) {
	f := disguisedCluster(t, 0)
	f.url = withoutRESP3(t, strings.TrimPrefix(f.url, "redis://"), new(atomic.Int32))
	c := f.client()
	for _, name := range awkwardNames {
		f.ok(f.lock(c.GetLock(name)).Unlock())
	}
}
