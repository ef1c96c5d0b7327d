package link

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// vetSentinels leaves out the addresses that are no Sentinels, puts those that are in doubt last, and fails unless one is sure.
// rueidis sends a Sentinel UNSUBSCRIBE, and panics beyond recovery if a data server answers that with BUSY or MISCONF.
func (l *Link) vetSentinels(options rueidis.ClientOption) ([]string, error) {
	type verdict struct {
		address string
		err     error
	}
	addresses := options.InitAddress
	verdicts := make(chan verdict, len(addresses))
	for _, address := range addresses {
		if !l.spawn(func() { verdicts <- verdict{address, l.askSentinel(options, address)} }) {
			return nil, rueidis.ErrClosing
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
		return nil, cmp.Or(doubt, heard[addresses[0]], rueidis.ErrNoAddr)
	}
	return slices.Concat(sure, doubtful), nil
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
