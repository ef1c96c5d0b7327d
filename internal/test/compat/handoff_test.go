package compat

import (
	"bufio"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/compat/testdata/peer"
	"github.com/leash/leash/internal/test/redistest"
)

// heirs are the kinds that today's release hands off.
var heirs = map[string]peer.Lock{"lock": plain, "mutex": mutex}

// mixedQueue has each release serve a queue in which places with flags stand before and behind one without.
func mixedQueue(t *testing.T, s *scene) {
	more := s.withLease(t, longLease)
	together(t, heirs, func(t *testing.T, l peer.Lock) {
		l = named(t, l)
		wantMessages(t, func() time.Duration {
			line, called := []call{s.old.lock(t, l)}, time.Now()
			for _, who := range []*side{s.today, more.old, more.today} {
				line = append(line, s.queue(t, who, l))
			}
			redistest.Eventually(t, "today's two places to offer a hand-off", func() bool { return s.offers(t, l.Names[0]) == 2 })
			time.Sleep(settle)
			serveInOrder(t, line)
			return time.Since(called)
		})
	})
}

// offers counts the places whose flags name a sort of key that they can be handed.
func (s *scene) offers(t *testing.T, name string) (count int) {
	const deadlines = `return redis.call('zrangebyscore', KEYS[1], '0', '+inf', 'withscores')` // flat in either protocol
	places := s.masterOf(name).Strings("EVAL", deadlines, "1", keys.Queue(name))
	for i := 1; i < len(places); i += 2 {
		score, err := strconv.ParseFloat(places[i], 64)
		check(t, err)
		if _, fraction := math.Modf(score); int(math.Round(fraction*1024))%4 != 0 {
			count++
		}
	}
	return count
}

// handOff has two clients of each release contend, so that each kind of release meets each kind of waiter.
func handOff(t *testing.T, s *scene) {
	more := s.withLease(t, longLease)
	for kind, l := range heirs { // one at a time, as a message does not name its lock
		t.Run(kind, func(t *testing.T) {
			request := peer.Request{Op: "contend", Lock: named(t, l)}
			sent := watchMessages(t, s.masterOf(request.Lock.Names[0]))
			others := []call{more.old.start(t, request), more.today.start(t, request)}
			s.contendUntil(t, func() bool {
				return min(sent(message{"today", true}), sent(message{"today", false}), sent(message{"old", false})) >= 2*leastTurns
			}, others, request)
			if n := sent(message{"old", true}); n > 0 {
				t.Errorf("the first release was handed the lock %d times", n)
			}
		})
	}
}

// message is a wake-up or a hand-off, to a client with that label.
type message struct {
	label   string
	handOff bool
}

var published = regexp.MustCompile(`"s?publish" "[^"]*" "(=?)[^"]*:(old|today)#`)

// watchMessages returns a function that says how many such messages the server has published since.
func watchMessages(t *testing.T, server *redistest.Server) func(message) int {
	conn, err := net.Dial("tcp", server.Addr)
	check(t, err)
	var reading sync.WaitGroup
	t.Cleanup(func() {
		_ = conn.Close()
		reading.Wait()
	})
	_, err = fmt.Fprint(conn, "MONITOR\r\n")
	check(t, err)
	lines := bufio.NewScanner(conn)
	if !lines.Scan() || !strings.HasPrefix(lines.Text(), "+OK") {
		t.Fatalf("MONITOR gave %q, %v", lines.Text(), lines.Err())
	}
	var mu sync.Mutex
	counts := map[message]int{}
	reading.Go(func() {
		for lines.Scan() {
			if parts := published.FindStringSubmatch(lines.Text()); parts != nil {
				mu.Lock()
				counts[message{parts[2], parts[1] != ""}]++
				mu.Unlock()
			}
		}
	})
	return func(m message) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[m]
	}
}
