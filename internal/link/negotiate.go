package link

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"

	"github.com/redis/rueidis"
)

// options are those for the next connection.
func (l *Link) options() rueidis.ClientOption {
	o := l.config.Options
	o.AlwaysRESP2 = o.AlwaysRESP2 || l.lacksRESP3.Load()
	return o
}

// negotiate opens a session in a protocol that the server really speaks.
func (l *Link) negotiate() (*session, error) {
	s, err := l.open()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return nil, fmt.Errorf("%w: the server hung up on HELLO. It may expect TLS, be a proxy whose Redis is down, "+
			"or be twemproxy, which leash cannot use", err)
	case l.options().AlwaysRESP2, err != nil && !strings.Contains(err.Error(), "NOPROTO"):
		return s, err
	case err == nil:
		feigns, answered := l.feignsRESP3(s.client)
		if answered && !feigns {
			return s, nil
		}
		s.client.Close()
		if !answered {
			return nil, errors.New("no answer to HELLO")
		}
	}
	l.lacksRESP3.Store(true)
	return l.negotiate()
}

// feignsRESP3 knows Kvrocks by a version from before RESP3. It accepts that protocol
// but sends messages as plain arrays, on which rueidis panics beyond recovery.
func (l *Link) feignsRESP3(client rueidis.Client) (feigns, answered bool) {
	return askAround(l.life, l, client.Nodes(), func(_ string, node rueidis.Client) (bool, bool) {
		reply := node.Do(l.life, node.B().Arbitrary("HELLO", "3").Build())
		hello, _ := reply.AsMap()
		field := hello["version"]
		version, _ := field.ToString()
		l.keyspace.greeted.Store(version != "")
		digits, _, _ := strings.Cut(version, ".")
		major, err := strconv.Atoi(digits)
		return err == nil && major < 6, reply.NonRedisError() == nil
	})
}
