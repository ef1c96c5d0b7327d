package main

import (
	"context"
	"sync"
)

// inMemory costs next to nothing and serves in order of arrival, so it is the limit of a contended load.
var inMemory = contender{name: "a lock in memory", role: limit, open: new(memoryLocks).open}

// memoryLocks is shared by all of its clients.
type memoryLocks struct {
	byName sync.Map // of memoryLock
}

// memoryLock is full while it is held. A channel admits its blocked senders first in, first out.
type memoryLock chan struct{}

func (m *memoryLocks) open(*site, int) (client, error) {
	return client{lock: m.lock, close: func() {}}, nil
}

func (m *memoryLocks) lock(ctx context.Context, name string) (held, error) {
	found, ok := m.byName.Load(name)
	if !ok {
		found, _ = m.byName.LoadOrStore(name, make(memoryLock, 1))
	}
	l := found.(memoryLock)
	select {
	case l <- struct{}{}:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l memoryLock) Unlock() error {
	<-l
	return nil
}
