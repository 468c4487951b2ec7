package pool

import (
	"crypto/rand"
	"sync"
)

// keptEvents is how far a watcher may fall behind, or a token be out of date.
const keptEvents = 1 << 14

// eventLog is a ring of the latest events. Writers never wait for readers:
// each reader keeps its own place, and finds out if it has been overtaken.
type eventLog struct {
	instance string

	mu   sync.RWMutex
	ring [keptEvents]*Event
	// last is the sequence of the latest event. They start at 1.
	last uint64
	// grew is closed and replaced when an event is added, and at the end.
	grew   chan struct{}
	closed bool
}

func newEventLog() *eventLog {
	return &eventLog{instance: rand.Text()[:12], grew: make(chan struct{})}
}

func (l *eventLog) add(event *Event) {
	l.mu.Lock()
	l.last++
	event.Sequence = l.last
	l.ring[l.last%keptEvents] = event
	grew := l.swapSignal()
	l.mu.Unlock()
	close(grew)
}

func (l *eventLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	close(l.swapSignal())
}

func (l *eventLog) swapSignal() chan struct{} {
	old := l.grew
	l.grew = make(chan struct{})
	return old
}

func (l *eventLog) position() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last
}

// lookup is what follows a position in the log. At most one field is set, and
// none if the log has ended there.
type lookup struct {
	event *Event
	// lost is set if the next event is no longer kept, or the position is unknown.
	lost bool
	// wait is closed when it is worth looking again.
	wait <-chan struct{}
}

func (l *eventLog) after(position uint64) lookup {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case position > l.last || l.last-position > keptEvents:
		return lookup{lost: true}
	case position < l.last:
		return lookup{event: l.ring[(position+1)%keptEvents]}
	case l.closed:
		return lookup{}
	default:
		return lookup{wait: l.grew}
	}
}
