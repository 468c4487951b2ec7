package store

import (
	"container/heap"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"
)

// sweepSlack lets one sweep collect the entries that expire close together.
const sweepSlack = time.Second

// digest stands for a key, so that every key costs the same and pins nothing.
type digest [sha256.Size]byte

func digestOf(key string) digest { return sha256.Sum256([]byte(key)) }

// limit bounds a table.
type limit struct{ entries, bytes int }

// table is a bounded map whose entries expire. Its methods, other than close,
// need its lock to be held.
type table[V any] struct {
	sync.Mutex
	name    string
	limit   limit
	removed func(*V) // optional

	entries map[digest]*entry[V]
	bytes   int
	queue   expiryQueue[V]
	timer   *time.Timer // nil while nothing can expire
	sweepAt time.Time
	closed  bool
}

type entry[V any] struct {
	value   V
	key     digest
	bytes   int
	expires time.Time // zero for an entry that is not in the queue
	index   int
}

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
	if len(t.entries) >= t.limit.entries {
		return fmt.Errorf("%w: the limit is %d %s", ErrFull, t.limit.entries, t.name)
	}
	if t.bytes+bytes > t.limit.bytes {
		return fmt.Errorf("%w: %s would take %d bytes, and the limit is %d", ErrFull, t.name, t.bytes+bytes, t.limit.bytes)
	}
	return nil
}

func (t *table[V]) resize(e *entry[V], bytes int) {
	t.bytes += bytes - e.bytes
	e.bytes = bytes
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
	t.resize(e, 0)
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
		t.entries, t.queue = nil, nil // neither ever shrinks by itself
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

// expiryQueue is a heap with the next entry to expire on top.
type expiryQueue[V any] []*entry[V]

func (q expiryQueue[V]) Len() int           { return len(q) }
func (q expiryQueue[V]) Less(i, j int) bool { return q[i].expires.Before(q[j].expires) }

func (q expiryQueue[V]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *expiryQueue[V]) Push(x any) {
	e := x.(*entry[V])
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *expiryQueue[V]) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return e
}
