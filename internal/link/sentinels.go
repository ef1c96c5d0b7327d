package link

import (
	"context"
	"crypto/tls"
	"net"
	"slices"

	"github.com/redis/rueidis"
)

// vetSentinels fails unless one address answers as a Sentinel. It returns options that put that one first, and doubt the others.
// rueidis sends a Sentinel UNSUBSCRIBE, and panics beyond recovery if a data server answers that with BUSY or MISCONF.
func (l *Link) vetSentinels(options rueidis.ClientOption) (rueidis.ClientOption, error) {
	// Questions to slow addresses outlive this call and go on reading options, so only a copy of it is changed.
	sure := l.firstAnswer(l.life, options.InitAddress, func(address string) answer {
		err := l.askSentinel(options, address)
		return answer{address: address, err: err, final: err == nil}
	})
	doubtful := slices.DeleteFunc(slices.Clone(options.InitAddress), func(address string) bool { return address == sure.address })
	vetted := l.vetOnDial(options, doubtful)
	vetted.InitAddress = append([]string{sure.address}, doubtful...)
	return vetted, sure.err
}

// vetOnDial returns options with which rueidis takes a doubtful address for a Sentinel only once it has answered as one.
func (l *Link) vetOnDial(options rueidis.ClientOption, doubtful []string) rueidis.ClientOption {
	// The address may also be the master's. Only the dialer says which of the two rueidis wants, so the Sentinels' is marked.
	guarded, mark := options, new(net.Resolver)
	guarded.Sentinel.Dialer.Resolver = mark
	guarded.DialCtxFn = func(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
		if dialer.Resolver != mark {
			return options.DialCtxFn(ctx, address, dialer, config)
		}
		if slices.Contains(doubtful, address) {
			if err := l.askSentinel(options, address); err != nil {
				return nil, err
			}
		}
		unmarked := *dialer
		unmarked.Resolver = options.Sentinel.Dialer.Resolver
		return options.DialCtxFn(ctx, address, &unmarked, config)
	}
	return guarded
}

// askSentinel returns nil if a Sentinel answers, whether or not it knows the master.
func (l *Link) askSentinel(o rueidis.ClientOption, address string) error {
	sentinel := o.Sentinel
	o.InitAddress, o.ForceSingleClient, o.Sentinel, o.SelectDB = []string{address}, true, rueidis.SentinelOption{}, 0
	o.Username, o.Password, o.ClientName = sentinel.Username, sentinel.Password, sentinel.ClientName
	o.Dialer, o.TLSConfig, o.DialCtxFn = sentinel.Dialer, sentinel.TLSConfig, l.dial
	client, err := rueidis.NewClient(o)
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return err
	}
	_, err = replyOf(client.Do(l.life, client.B().SentinelGetMasterAddrByName().Master(sentinel.MasterSet).Build()))
	return err
}
