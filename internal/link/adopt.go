package link

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
)

var errNoCluster = errors.New("the server redirects, and names no Cluster that has the other node")

// adoptCluster takes a redirection from a server whose HELLO said standalone as proof of a Cluster.
// It reports whether the call, which went through the session was, should be sent again.
func (l *Link) adoptCluster(ctx context.Context, deadline time.Time, was *session, failure *Failure) bool {
	target := failure.redirection()
	if target == "" || !was.lone() || l.config.Options.ForceSingleClient {
		return false
	}
	return l.await(ctx, deadline, l.begin(&l.adopting, func() error { return l.reopenAsCluster(target) })) == nil
}

func (l *Link) reopenAsCluster(target string) error {
	old := l.session.Load()
	if old.clustered {
		return nil
	}
	client, err := rueidis.NewClient(l.options())
	if err != nil {
		return err
	}
	// A proxy may let a redirection through from nodes that only it can reach.
	node := client.Nodes()[target]
	if client.Mode() != rueidis.ClientModeCluster || node == nil || !answered(node.Do(l.life, node.B().Ping().Build()).Error()) {
		client.Close()
		return errNoCluster
	}
	l.drawChart(client.Nodes())
	l.session.Store(&session{client: client, clustered: true})
	// Closing the old client now would turn its calls in flight into unknown outcomes.
	if !l.Go(func() { <-l.life.Done(); old.client.Close() }) {
		old.client.Close()
	}
	return nil
}
