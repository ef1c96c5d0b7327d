package faults

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
)

func TestServerAnswersBUSY(t *testing.T) {
	surviveRefusal(t, "BUSY", func(f *fixture, s *redistest.Server) func() {
		s.Do("CONFIG", "SET", "lua-time-limit", "200")
		looping := start(func() error { return errorOf(s.Try("EVAL", "while true do end", "0")) })
		return func() {
			s.Do("SCRIPT", "KILL")
			equal(f, receive(f, looping) != nil, true)
			s.Do("CONFIG", "SET", "lua-time-limit", "5000")
		}
	})
}

func TestServerAnswersMISCONF(t *testing.T) {
	surviveRefusal(t, "MISCONF", func(f *fixture, s *redistest.Server) func() {
		// A save fails when it cannot rename its file into place.
		f.ok(os.MkdirAll(filepath.Join(s.Dir(), "dump.rdb", "in-the-way"), 0o700))
		s.Do("CONFIG", "SET", "save", "3600 1")
		s.Do("BGSAVE")
		return func() { s.Do("CONFIG", "SET", "save", "") }
	})
}

func TestServerAnswersLOADING(t *testing.T) {
	surviveRefusal(t, "LOADING", func(f *fixture, s *redistest.Server) func() {
		if _, err := s.Try("CONFIG", "SET", "loading-process-events-interval-bytes", "1024"); err != nil {
			f.Skip("before Redis 7, a loading server cannot be made to answer often")
		}
		s.Do("CONFIG", "SET", "rdbcompression", "no")
		s.Do("DEBUG", "POPULATE", "6000", "ballast", "1024")
		s.Do("CONFIG", "SET", "key-load-delay", "10000")
		loading := start(func() error { return errorOf(s.Try("DEBUG", "RELOAD")) })
		return func() {
			s.Do("CONFIG", "SET", "key-load-delay", "0")
			f.ok(receive(f, loading))
		}
	})
}

func TestServerAnswersREADONLY(t *testing.T) {
	surviveRefusal(t, "READONLY", demote)
}

func demote(f *fixture, s *redistest.Server) (promote func()) {
	// A master that never answers leaves the data as it is.
	master := redistest.NewProxy(f, s.Addr)
	master.BlackHole()
	host, port, err := net.SplitHostPort(master.Addr)
	f.ok(err)
	s.Do("REPLICAOF", host, port)
	return func() { s.Do("REPLICAOF", "NO", "ONE") }
}

func demandReplicas(_ *fixture, s *redistest.Server) (relent func()) {
	s.Do("CONFIG", "SET", "min-replicas-to-write", "1")
	return func() { s.Do("CONFIG", "SET", "min-replicas-to-write", "0") }
}

func TestUnlockOutlastsARefusalToWrite(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		proxy := redistest.NewProxy(f, s.Addr)
		own := f.seat(f.open(proxy.URL()), k, "n")
		for _, refuse := range []func(*fixture, *redistest.Server) func(){demote, demandReplicas} {
			hold := own.lock()
			relent := refuse(f, s)
			if errorOf(s.Try("EVAL", "return redis.call('del', KEYS[1])", "1", "absent")) == nil {
				f.Skip("before Redis 7, scripts write whatever the number of replicas")
			}
			scripts := proxy.Count("EVALSHA")
			unlocked := start(hold.Unlock)
			f.eventually("the release to be repeated", func() bool { return scripts() > 4 || len(unlocked) > 0 })
			equal(f, len(unlocked), 0)
			relent()
			f.ok(receive(f, unlocked))
			f.rival(f.client(), k, "n").isFree()
		}
	})
}

func TestServerAnswersOOM(t *testing.T) {
	surviveRefusal(t, "OOM", func(_ *fixture, s *redistest.Server) func() { return fillMemory(s) })
}

func fillMemory(s *redistest.Server) (free func()) {
	s.Do("CONFIG", "SET", "maxmemory", "1")
	return func() { s.Do("CONFIG", "SET", "maxmemory", "0") }
}

// surviveRefusal has waiters come and go while the server refuses with code, and requires a full recovery.
func surviveRefusal(t *testing.T, code string, refuse func(*fixture, *redistest.Server) (relent func())) {
	t.Parallel()
	f, s := standalone(t)
	scene := f.stage(0, forever)

	// Behind Java a waiter subscribes to the lock's channel. An UNSUBSCRIBE that is refused would crash rueidis.
	proxy := redistest.NewProxy(t, s.Addr)
	unsubscribes := proxy.Count("UNSUBSCRIBE")
	visitor := f.open(proxy.URL())
	s.Do("HSET", "java", javaOwner, "1")
	behindJava, leave := f.seat(visitor, lockKind, "java").cancellable()
	leaving := behindJava.wait()
	f.eventually("both subscriptions", func() bool {
		return len(s.Strings("PUBSUB", "CHANNELS", "redisson_lock*")) == 1 && proxy.Conns() == 3
	})
	var seats []seat
	for _, p := range scene.parts {
		seats = append(seats, f.rival(visitor, p.kind, p.name))
	}
	impatient := f.client(leash.WithOutageTimeout(briefly))

	relent := refuse(f, s)
	probes := 0
	f.eventually("an ErrUnavailable that names "+code, func() bool {
		probes++
		err := f.seat(impatient, lockKind, "probe"+strconv.Itoa(probes)).try()
		return isAny(err, leash.ErrUnavailable) && strings.Contains(err.Error(), code)
	})
	leave()
	f.is(receive(f, leaving).err, context.Canceled)
	f.eventually("the unwanted subscription to be dropped", func() bool { return proxy.Conns() < 3 })
	var visits []<-chan outcome
	for _, seat := range seats {
		visits = append(visits, seat.within(briefly).begin(), seat.within(briefly/2).begin())
	}
	for _, visit := range visits {
		f.is(receive(f, visit).err, context.DeadlineExceeded)
	}
	newcomer := f.seat(f.client(), lockKind, "free").begin()
	scene.isUndisturbed()

	relent()
	f.ok(f.granted(newcomer).Unlock())
	scene.finish()
	for _, seat := range seats {
		seat.passes()
	}
	equal(f, unsubscribes(), 0)
}

func TestUnlockWorksWhenMemoryIsFull(t *testing.T) {
	forEveryKind(t, func(f *fixture, s *redistest.Server, k kind) {
		c, renewals := f.renewing(f.url, shortLease)
		own := f.seat(c, k, "n")
		hold := own.lock()
		waiting := f.rival(f.client(), k, "n").wait()

		free := fillMemory(s)
		s.Do("SCRIPT", "FLUSH")
		renewals.await(f, time.Now(), "n", hold)
		if k.recount != "" {
			own.under(hold.Context()).passes()
		}
		f.ok(hold.Unlock())
		free()
		f.ok(f.granted(waiting).Unlock())
	})
}

func TestLatchAndForceUnlockWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	c := f.client()
	latch := c.GetCountDownLatch("latch")
	f.ok(errorOf(latch.TrySetCount(f.ctx, 2)))
	hold := f.seat(f.client(), lockKind, "n").lock()

	free := fillMemory(s)
	freed, err := c.GetLock("n").ForceUnlock(f.ctx)
	f.ok(err)
	equal(f, freed, true)
	f.is(hold.Unlock(), leash.ErrLost)
	// A refusal is a known outcome, so the countdown can be repeated.
	f.outage(f.client(leash.WithOutageTimeout(4 * time.Second)).GetCountDownLatch("latch").CountDown(f.ctx))
	counted := start(func() error { return latch.CountDown(f.ctx) })
	free()
	f.ok(receive(f, counted))
	equal(f, s.Int("GET", "latch"), 1)
}
