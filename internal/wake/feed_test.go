package wake

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/internal/test/redistest"
)

func TestFrozenMasterHoldsUpNoOtherShard(t *testing.T) {
	cluster := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "60000")
	frozen := cluster.MasterOf("stuck")
	if _, err := frozen.Try("PUBSUB", "SHARDCHANNELS"); err != nil {
		t.Skip("this server has no sharded channels")
	}
	l := link.New(link.Config{Options: rueidis.ClientOption{InitAddress: []string{frozen.Addr}}, Outage: time.Minute, Silence: time.Hour})
	started := make(chan string, 1)
	f := newFeed(l, true, func(channel, _ string) { started <- channel }, func(string, error) {}, func(error) {})
	defer f.close()
	defer l.Close()
	if err := l.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	var healthy []string
	for i := 0; len(healthy) < 5; i++ {
		if channel := strconv.Itoa(i); cluster.MasterOf(channel) != frozen {
			healthy = append(healthy, channel)
		}
	}

	frozen.Pause()
	f.want("stuck")
	for _, channel := range healthy {
		f.want(channel)
		redistest.Eventually(t, "a subscription to "+channel, func() bool { return len(started) > 0 })
		got := <-started
		if got != channel {
			t.Fatalf("subscribed to %q, want %q", got, channel)
		}
	}
}
