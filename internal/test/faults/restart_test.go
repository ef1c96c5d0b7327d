package faults

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/keys"
)

func TestScriptFlush(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	scene := f.stage(0, shortLease)
	scene.isRenewed()
	s.Do("SCRIPT", "FLUSH")
	scene.isRenewed()
	s.Do("SCRIPT", "FLUSH")
	scene.finish()
}

func TestSubscriberConnectionKilled(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	scene := f.stage(0, forever)
	for range 3 {
		f.awaitSubscriber(s)
		f.eventually("the latch's subscription", func() bool {
			return len(s.Strings("PUBSUB", "CHANNELS", keys.OwnLatchChannel(scene.latch))) == 1
		})
		equal(f, s.Int("CLIENT", "KILL", "TYPE", "pubsub") > 0, true)
	}
	scene.isUndisturbed()
	scene.finish() // while the subscriptions are on their way back
	f.awaitSubscriber(s)
}

func TestRestartWithData(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	scene := f.stage(0, 3*shortLease)
	s.Do("SAVE")
	s.Restart()
	scene.isRenewed()
	f.awaitSubscriber(s)
	scene.finish()
}

func TestRestartWithoutData(t *testing.T) {
	t.Parallel()
	f, s := standalone(t)
	scene := f.stage(0, 2*shortLease)
	s.Restart()
	for _, p := range scene.parts {
		f.isLost(p.hold)
		if p.kind.name == importerKind.name {
			f.is(receive(f, p.waiting).err, leash.ErrLost) // its exporter has gone too
		} else {
			f.ok(f.granted(p.waiting).Unlock())
		}
	}
	f.ok(receive(f, scene.latchOpened)) // an absent count is zero
	f.eventually("no key to be left", func() bool { return len(s.Keys()) == 0 })
}
