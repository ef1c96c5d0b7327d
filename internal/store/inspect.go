package store

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

var (
	inspectScript = scripts.Load("admin/inspect")
	forceScript   = scripts.Load("admin/force")
)

// The layouts that admin/inspect.lua tells apart.
const (
	LayoutNone      = "none"
	LayoutOther     = "other"
	LayoutLock      = "lock"
	LayoutReadWrite = "read-write lock"
	LayoutMutex     = "mutex"
	LayoutSemaphore = "semaphore"
	LayoutOnce      = "once"
	LayoutElection  = "election"
)

// State is what Redis holds for a name.
type State struct {
	Layout  string
	TTL     time.Duration // 0 if the key is absent or never expires
	Permits int           // of a semaphore
	Holders []Holder      // by owner
	Leader  string        // the id of an election's holder
	Term    int64         // of an election
}

// Holder has the fields of mutex.Holder.
type Holder = struct {
	Owner string
	Label string
	Count int
	Asked time.Time
}

// Kept reports whether a once has its result.
func (s State) Kept() bool { return s.Layout == LayoutOnce && len(s.Holders) == 0 }

// Locked reports whether a newcomer would find no room.
func (s State) Locked() bool { return len(s.Holders) > 0 && s.Taken() >= s.Permits }

// Taken returns how many of a semaphore's permits are held.
func (s State) Taken() (permits int) {
	for _, h := range s.Holders {
		permits += h.Count
	}
	return permits
}

// Holders returns the holders under their public type.
func Holders[H ~Holder](s State) []H {
	var holders []H
	for _, h := range s.Holders {
		holders = append(holders, H(h))
	}
	return holders
}

// Status returns the state, and refuses a key that is not of the layout.
func (r *Redis) Status(ctx context.Context, key, layout string) (State, error) {
	s, err := Inspect(ctx, r.link, key)
	if err == nil && s.Layout != LayoutNone && s.Layout != layout {
		return State{}, WrongLayout(layout)
	}
	return s, err
}

// Force deletes a key of the layout, whoever holds it.
func (r *Redis) Force(ctx context.Context, key string, form *Form) (bool, error) {
	return force(ctx, r.link, r.prefix, key, r.JavaChannel(form.JavaChannel, key), State{Layout: form.Layout})
}

// Inspect returns the state of any key.
func Inspect(ctx context.Context, l *link.Link, key string) (State, error) {
	reply, err := l.Run(ctx, link.Call{Script: inspectScript, Keys: []string{key}})
	if err != nil {
		return State{}, err
	}
	parts, _ := reply.ToArray()
	if len(parts) < 3 {
		return State{}, unexpected(reply)
	}
	layout, _ := parts[0].ToString()
	ttl, _ := parts[1].AsInt64()
	permits, _ := parts[2].AsInt64()
	s := State{Layout: layout, Permits: int(permits)}
	s.TTL = time.Duration(min(max(ttl, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	parts = parts[3:]
	if layout == LayoutElection && len(parts) >= 2 {
		s.Term, _ = parts[0].AsInt64()
		s.Leader, _ = parts[1].ToString()
		parts = parts[2:]
	}
	for pair := range slices.Chunk(parts, 2) {
		owner, _ := pair[0].ToString()
		count, _ := pair[1].AsInt64()
		s.Holders = append(s.Holders, Holder{Owner: owner, Label: backend.Label(owner), Count: int(count), Asked: backend.Asked(owner)})
	}
	slices.SortFunc(s.Holders, func(a, b Holder) int { return strings.Compare(a.Owner, b.Owner) })
	return s, nil
}

// Force deletes a key of the expected layout. If holders are given, it does so only while there are no others.
func Force(ctx context.Context, l *link.Link, prefix, key string, expected State) (bool, error) {
	channel := ""
	switch expected.Layout {
	case LayoutLock:
		channel = keys.LockChannel(key)
	case LayoutReadWrite:
		channel = keys.ReadWriteChannel(key)
	case LayoutElection:
		channel = keys.LeaderChannel(key)
	}
	return force(ctx, l, prefix, key, channel, expected)
}

func force(ctx context.Context, l *link.Link, prefix, key, javaChannel string, expected State) (bool, error) {
	if err := l.Ready(ctx); err != nil {
		return false, err
	}
	args := []string{expected.Layout, keys.WakePrefix(prefix), javaChannel, l.ShardTag(key)}
	for _, h := range expected.Holders {
		args = append(args, h.Owner)
	}
	reply, err := l.RunOnce(ctx, link.Call{Script: forceScript, Keys: []string{key, keys.Queue(key)}, OptionalKeys: 1, Args: args})
	if err != nil {
		return false, err
	}
	outcome, _ := reply.AsInt64()
	if outcome < 0 {
		return false, WrongLayout(expected.Layout)
	}
	return outcome == 1, nil
}
