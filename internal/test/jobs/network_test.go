package jobs

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/redisurl"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// network is one client's way to Redis: a fault proxy for each address.
type network map[string]*redistest.Proxy

func (s *scene) network() network {
	n := network{}
	for _, address := range s.addresses {
		n[address] = redistest.NewProxy(s, address)
	}
	return n
}

func (n network) blackHole() {
	for _, proxy := range n {
		proxy.BlackHole()
	}
}

func (n network) heal() {
	for _, proxy := range n {
		proxy.Heal()
	}
}

// toJob returns the proxy that carries the job's scripts.
func (s *scene) toJob(n network) *redistest.Proxy {
	if len(s.addresses) == 1 {
		return n[s.addresses[0]]
	}
	return n[s.redis.Addr]
}

func (n network) detours() map[string]string {
	detours := map[string]string{}
	for address, proxy := range n {
		detours[address] = proxy.Addr
	}
	return detours
}

func sha(script string) string { return scripts.Load(script).SHA }

// connect has the dialler take the detours, because a Cluster names its nodes' own addresses.
func connect(url, prefix string, detours map[string]string, opts ...leash.Option) (*leash.Client, error) {
	conn, err := redisurl.Parse(url)
	if err != nil {
		return nil, err
	}
	if len(detours) > 0 {
		conn.DialCtxFn = func(ctx context.Context, address string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if detours[address] == "" {
				return nil, fmt.Errorf("no proxy leads to %s", address)
			}
			return dialer.DialContext(ctx, "tcp", detours[address])
		}
	}
	usual := []leash.Option{leash.WithKeyPrefix(prefix), leash.WithLease(time.Hour), leash.WithOutageTimeout(patience), leash.WithLogger(nil)}
	return leash.New(conn, append(usual, opts...)...)
}
