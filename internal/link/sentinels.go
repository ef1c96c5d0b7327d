package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// vetSentinels leaves out the addresses that are no Sentinels, puts those that are in doubt last, and fails unless one is sure.
// rueidis sends a Sentinel UNSUBSCRIBE, and panics beyond recovery if a data server answers that with BUSY or MISCONF.
func (l *Link) vetSentinels(options rueidis.ClientOption) (rueidis.ClientOption, error) {
	type verdict struct {
		address string
		err     error
	}
	addresses := options.InitAddress
	verdicts := make(chan verdict, len(addresses))
	for _, address := range addresses {
		if !l.Go(func() { verdicts <- verdict{address, l.askSentinel(options, address)} }) {
			return options, rueidis.ErrClosing
		}
	}
	heard := map[string]error{}
	var enough <-chan time.Time // a frozen Sentinel must not hold up the others
	for waiting := len(addresses); waiting > 0; waiting-- {
		select {
		case v := <-verdicts:
			if heard[v.address] = v.err; v.err == nil && enough == nil {
				enough = time.After(hedgeAfter)
			}
		case <-enough:
			waiting = 0
		}
	}
	var sure, doubtful []string
	var doubt error
	for _, address := range addresses {
		if err, ok := heard[address]; ok && err == nil {
			sure = append(sure, address)
		} else if !ok || !strings.Contains(strings.ToLower(err.Error()), "unknown command") {
			doubtful, doubt = append(doubtful, address), err
		}
	}
	if len(sure) == 0 {
		return options, cmp.Or(doubt, heard[addresses[0]], rueidis.ErrNoAddr)
	}
	options.InitAddress = slices.Concat(sure, doubtful)
	return l.vetOnDial(options, doubtful), nil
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
