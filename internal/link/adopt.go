package link

import (
	"errors"

	"github.com/redis/rueidis"
)

var errNoCluster = errors.New("the server redirects, and names no Cluster that has the other node")

// adoptCluster replaces a standalone session by a Cluster's. A redirection to target has shown that the server
// is part of a Cluster, although its HELLO said otherwise.
func (l *Link) adoptCluster(target string) error {
	old := l.session.Load()
	if old.clustered() {
		return nil // Another redirected call came first, and its session stands.
	}
	options := old.options
	options.ForceSingleClient = false
	client, err := rueidis.NewClient(options)
	if err != nil {
		return err
	}
	// A proxy may let a redirection through from nodes that only the proxy can reach.
	node := client.Nodes()[target]
	if client.Mode() != rueidis.ClientModeCluster || node == nil || !answered(node.Do(l.life, node.B().Ping().Build()).Error()) {
		client.Close()
		return errNoCluster
	}
	l.startSession(&session{client, options})
	// Closing the old client now would turn its calls in flight into unknown outcomes, so it stays until Close.
	l.goOrRun(func() { <-l.life.Done(); old.client.Close() })
	return nil
}
