package peer

import (
	"context"
	"errors"
	"fmt"

	"github.com/leash/leash"
)

// Lock describes a lock of any kind.
type Lock struct {
	Kind    string // lock, multi, mutex, read, write or semaphore
	Names   []string
	Permits int
	Options []string // keys of Options
}

// Options has the options that a Lock may name.
var Options = map[string]leash.LockOption{
	"Fair":           leash.Fair(),
	"Fenced":         leash.Fenced(),
	"RedissonTokens": leash.RedissonTokens(),
	"MaxWait(0)":     leash.MaxWait(0),
}

func (p *Peer) locker(l Lock) (leash.Locker, error) {
	var options []leash.LockOption
	for _, name := range l.Options {
		option, known := Options[name]
		if !known {
			return nil, fmt.Errorf("unknown option %q", name)
		}
		options = append(options, option)
	}
	switch name := l.Names[0]; l.Kind {
	case "lock":
		return p.Client.GetLock(name, options...), nil
	case "multi":
		return p.Client.GetMultiLock(l.Names, options...), nil
	case "mutex":
		return p.Client.GetMutex(name, options...), nil
	case "read":
		return p.Client.GetReadWriteLock(name, options...).ReadLock(), nil
	case "write":
		return p.Client.GetReadWriteLock(name, options...).WriteLock(), nil
	case "semaphore":
		return p.Client.GetSemaphore(name, l.Permits, options...), nil
	}
	return nil, fmt.Errorf("unknown kind %q", l.Kind)
}

// lock replies with the token, if there is one. It nests in the hold Of, if there is one.
func (p *Peer) lock(ctx context.Context, r Request) (Reply, error) {
	if outer := p.Hold(r.Of); outer != nil {
		ctx = outer.Context()
	}
	ctx, importErr := p.Client.Import(ctx, r.Import)
	locker, err := p.locker(r.Lock)
	if err := errors.Join(importErr, err); err != nil {
		return Reply{}, err
	}
	hold, err := locker.Lock(ctx)
	if err != nil {
		return Reply{}, err
	}
	p.Keep(r.ID, hold)
	token, _ := leash.Token(hold.Context(), r.Lock.Names[0])
	return Reply{Number: token}, nil
}

func (p *Peer) unlock(_ context.Context, r Request) (Reply, error) {
	return Reply{}, p.Hold(r.Of).Unlock()
}

func (p *Peer) export(_ context.Context, r Request) (Reply, error) {
	exported, err := leash.Export(p.Hold(r.Of).Context(), r.Lock.Names[0])
	return Reply{Text: exported}, err
}

func (p *Peer) setLatch(ctx context.Context, r Request) (Reply, error) {
	set, err := p.Client.GetCountDownLatch(r.Name).TrySetCount(ctx, int64(r.Count))
	if err == nil && !set {
		err = errors.New("the latch has a count already")
	}
	return Reply{}, err
}

// countDown replies with the count that is left.
func (p *Peer) countDown(ctx context.Context, r Request) (Reply, error) {
	latch := p.Client.GetCountDownLatch(r.Name)
	if err := latch.CountDown(ctx); err != nil {
		return Reply{}, err
	}
	left, err := latch.Count(ctx)
	return Reply{Number: left}, err
}

func (p *Peer) wait(ctx context.Context, r Request) (Reply, error) {
	return Reply{}, p.Client.GetCountDownLatch(r.Name).Wait(ctx)
}
