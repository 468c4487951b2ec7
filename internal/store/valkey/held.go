package valkey

import (
	"slices"
	"sync"
	"time"
)

// heldCalls is the durable calls of this replica, and the changes to the index
// that it has yet to write.
type heldCalls struct {
	mu       sync.Mutex
	byRecord map[string]*durableLease
	moves    []move
	lastLeft time.Time
}

func (h *heldCalls) get(record string) *durableLease {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byRecord[record]
}

func (h *heldCalls) add(l *durableLease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byRecord[l.record] = l
}

// adopt also drops the moves of an earlier term here, which would take the
// calls out of the index. It must not run between nextMoves and moved.
func (h *heldCalls) adopt(adoptions []adoption) {
	h.mu.Lock()
	defer h.mu.Unlock()
	adopted := map[string]bool{}
	for _, a := range adoptions {
		h.byRecord[a.lease.record], adopted[a.lease.entry()] = a.lease, true
	}
	if len(adopted) > 0 {
		h.moves = slices.DeleteFunc(h.moves, func(m move) bool { return adopted[m.entry] })
	}
}

// remove does nothing if this replica has adopted the call again since l.
func (h *heldCalls) remove(l *durableLease, to place) {
	h.mu.Lock()
	defer h.mu.Unlock()
	current := h.byRecord[l.record]
	if current == l {
		delete(h.byRecord, l.record)
	} else if current == nil || current.owner == l.owner {
		return
	}
	h.moves = append(h.moves, move{l.entry(), held, to})
	if to == left {
		h.lastLeft = time.Now()
	}
}

func (h *heldCalls) sinceLeaving() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.lastLeft)
}

// nextMoves returns the oldest moves, which stay until moved is called.
func (h *heldCalls) nextMoves() []move {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.moves[:min(len(h.moves), batchSize)]
}

func (h *heldCalls) moved(count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moves = h.moves[count:]
}
