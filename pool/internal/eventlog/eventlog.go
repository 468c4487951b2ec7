// Package eventlog keeps the latest events in a ring. Writers never wait for
// readers: each reader keeps its own position, and finds out if it has been overtaken.
package eventlog

import (
	"crypto/rand"
	"sync"
)

// Kept is how many events a reader may fall behind.
const Kept = 1 << 14

// Log is safe for concurrent use.
type Log[E any] struct {
	// Instance tells this log's positions from those of any other.
	Instance string

	mu   sync.RWMutex
	ring [Kept]*E
	// last is the sequence of the latest event. They start at 1.
	last uint64
	// grew is closed and replaced when an event is added, and at the end.
	grew   chan struct{}
	closed bool
}

// New returns an empty log.
func New[E any]() *Log[E] {
	return &Log[E]{Instance: rand.Text()[:12], grew: make(chan struct{})}
}

// Add appends an event, and writes its sequence number before any reader sees it.
func (l *Log[E]) Add(event *E, sequence *uint64) {
	l.mu.Lock()
	l.last++
	*sequence = l.last
	l.ring[l.last%Kept] = event
	grew := l.swapSignalLocked()
	l.mu.Unlock()
	close(grew)
}

// Close tells the readers that no more events will come.
func (l *Log[E]) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	close(l.swapSignalLocked())
}

func (l *Log[E]) swapSignalLocked() chan struct{} {
	old := l.grew
	l.grew = make(chan struct{})
	return old
}

// Position returns the sequence of the latest event.
func (l *Log[E]) Position() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last
}

// Next is what follows a position in the log. At most one field is set, and none
// if the log has ended there.
type Next[E any] struct {
	Event *E
	// Lost is set if the next event is no longer kept, or the position is unknown.
	Lost bool
	// Wait is closed when it is worth looking again.
	Wait <-chan struct{}
}

// After returns what follows a position.
func (l *Log[E]) After(position uint64) Next[E] {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case position > l.last || l.last-position > Kept:
		return Next[E]{Lost: true}
	case position < l.last:
		return Next[E]{Event: l.ring[(position+1)%Kept]}
	case l.closed:
		return Next[E]{}
	default:
		return Next[E]{Wait: l.grew}
	}
}
