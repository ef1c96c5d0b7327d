package link

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
)

// mostWatches bounds what each write is searched for.
const mostWatches = 64

// watches tell when a command has been handed to the system, which rueidis keeps to itself.
type watches struct {
	count atomic.Int32
	mu    sync.Mutex
	all   []*watch
}

type watch struct {
	argument []byte
	tell     func()
}

// OnWrite calls tell after each write of a command with that argument, until stop is called. It may miss
// one that is split over two writes, or that is one of very many, so its caller must also go by the reply.
func (l *Link) OnWrite(argument string, tell func()) (stop func()) {
	ws, w := &l.watches, &watch{[]byte("\n" + argument + "\r"), tell}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.all) < mostWatches {
		ws.all = append(ws.all, w)
	}
	ws.count.Add(1)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.all = slices.DeleteFunc(ws.all, func(other *watch) bool { return other == w })
		ws.count.Add(-1)
	}
}

func (ws *watches) noteWrite(written []byte) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		if bytes.Contains(written, w.argument) {
			w.tell()
		}
	}
}
