package memory

import (
	"container/heap"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/toolpool/toolpool/internal/store"
)

// sweepSlack lets one sweep collect the entries that expire close together.
const sweepSlack = time.Second

// digest stands for a key, so that every key costs the same and pins nothing.
type digest [sha256.Size]byte

func digestOf(key string) digest { return sha256.Sum256([]byte(key)) }

// entryBytes is what an entry and its places in the map and the queue take,
// besides what its value points to. It is rounded up from the largest kind.
const entryBytes = 256

// table is a bounded map whose entries expire. Its methods, other than close,
// need its lock to be held.
type table[V any] struct {
	sync.Mutex
	name     string
	maxBytes int
	removed  func(*V) // If set, it is told of each value that goes.

	entries map[digest]*entry[V]
	bytes   int
	queue   heapOf[*entry[V]] // The next entry to expire is on top.
	timer   *time.Timer       // It is nil while nothing can expire.
	sweepAt time.Time
	closed  bool
}

type entry[V any] struct {
	value   V
	key     digest
	bytes   int
	expires time.Time // It is zero for an entry that is not in the queue.
	index   int
}

func (e *entry[V]) before(other *entry[V]) bool { return e.expires.Before(other.expires) }
func (e *entry[V]) movedTo(index int)           { e.index = index }

// get returns the live entry under key, or nil.
func (t *table[V]) get(key digest) *entry[V] {
	e := t.entries[key]
	if e != nil && !e.expires.IsZero() && !time.Now().Before(e.expires) {
		t.remove(e)
		return nil
	}
	return e
}

// add makes an entry for a key that has none. It lasts until expireIn is called.
func (t *table[V]) add(key digest, bytes int) (*entry[V], error) {
	if t.checkRoom(bytes) != nil {
		t.removeExpired()
		if err := t.checkRoom(bytes); err != nil {
			return nil, err
		}
	}
	if t.entries == nil {
		t.entries = map[digest]*entry[V]{}
	}
	e := &entry[V]{key: key}
	t.entries[key] = e
	t.resize(e, bytes)
	return e, nil
}

func (t *table[V]) getOrAdd(key digest) (*entry[V], error) {
	if e := t.get(key); e != nil {
		return e, nil
	}
	return t.add(key, 0)
}

func (t *table[V]) checkRoom(bytes int) error {
	if needed := entryBytes + bytes; t.bytes+needed > t.maxBytes {
		return fmt.Errorf("%w: the limit for %s in memory is %d bytes, the %d that are there take %d, and this one needs %d",
			store.ErrFull, t.name, t.maxBytes, len(t.entries), t.bytes, needed)
	}
	return nil
}

// resize charges the table for an entry whose value points to so many bytes.
func (t *table[V]) resize(e *entry[V], bytes int) {
	t.bytes += entryBytes + bytes - e.bytes
	e.bytes = entryBytes + bytes
}

func (t *table[V]) expireIn(e *entry[V], ttl time.Duration) {
	queued := !e.expires.IsZero()
	e.expires = time.Now().Add(ttl)
	if queued {
		heap.Fix(&t.queue, e.index)
	} else {
		heap.Push(&t.queue, e)
	}
	t.schedule()
}

func (t *table[V]) remove(e *entry[V]) {
	if !e.expires.IsZero() {
		heap.Remove(&t.queue, e.index)
	}
	delete(t.entries, e.key)
	t.bytes -= e.bytes
	if t.removed != nil {
		t.removed(&e.value)
	}
}

func (t *table[V]) removeExpired() {
	for now := time.Now(); len(t.queue) > 0 && !now.Before(t.queue[0].expires); {
		t.remove(t.queue[0])
	}
}

// schedule makes sure that a sweep follows the next expiry.
func (t *table[V]) schedule() {
	if t.closed || len(t.queue) == 0 {
		return
	}
	at := t.queue[0].expires.Add(sweepSlack)
	switch {
	case t.timer == nil:
		t.timer = time.AfterFunc(time.Until(at), t.sweep)
	case at.Before(t.sweepAt):
		t.timer.Reset(time.Until(at))
	default:
		return
	}
	t.sweepAt = at
}

func (t *table[V]) sweep() {
	t.Lock()
	defer t.Unlock()
	t.stopTimer()
	t.removeExpired()
	if len(t.entries) == 0 {
		t.entries, t.queue = nil, nil // Neither ever shrinks by itself.
	}
	t.schedule()
}

func (t *table[V]) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

func (t *table[V]) close() {
	t.Lock()
	defer t.Unlock()
	t.closed = true
	t.stopTimer()
}
