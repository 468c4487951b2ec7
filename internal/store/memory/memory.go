// Package memory is the store of a single process. Its contents end with it.
package memory

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/store"
)

// DefaultSize is the size of a store for which nobody has chosen one.
const DefaultSize = 512 << 20

// Store implements [store.Store].
type Store struct {
	id       string
	holder   atomic.Pointer[store.Holder]
	keys     *keyTable
	counters table[int]
	buckets  table[bucket]
	stash    table[[]byte]
}

// bucket counts the tokens that are missing, so that its zero value is full.
type bucket struct {
	spent float64
	at    time.Time
}

// New returns a store that takes at most size bytes. Half of that is for keys, a
// quarter for bodies, an eighth for stashed values, and the rest for counters
// and rate limits.
func New(size int) *Store {
	return &Store{
		id:       rand.Text(),
		keys:     newKeyTable(size/2, size/4),
		stash:    table[[]byte]{name: "requests for input", maxBytes: size / 8},
		counters: table[int]{name: "turns", maxBytes: size / 64 * 7},
		buckets:  table[bucket]{name: "rate limits", maxBytes: size / 64},
	}
}

// NewFront is New for a store that writes outcomes elsewhere. It sets no room aside
// for the end of a call, and so holds more running ones.
func NewFront(size int) *Store {
	m := New(size)
	m.keys.reserve = leaseBytes
	return m
}

// Claim implements [store.Store]. Its leases have the type [*Lease].
func (m *Store) Claim(ctx context.Context, request store.Request) (store.Lease, *store.Outcome, error) {
	lease, outcome, err := m.keys.claim(ctx, request)
	if lease == nil {
		return nil, outcome, err
	}
	return lease, nil, nil
}

// Knows implements [store.Store], and can always tell.
func (m *Store) Knows(_ context.Context, key string) store.Answer {
	m.keys.Lock()
	defer m.keys.Unlock()
	if m.keys.get(digestOf(key)) == nil {
		return store.No
	}
	return store.Yes
}

// Peek implements [store.Store]. A body costs nothing, so it is always there.
func (m *Store) Peek(_ context.Context, key string, _ bool) (*store.Record, error) {
	return m.keys.peek(key), nil
}

// Signal implements [store.Store].
func (m *Store) Signal(_ context.Context, key string, message []byte) error {
	m.Deliver(key, message)
	return nil
}

// Deliver is Signal, and reports whether the call had a holder to tell.
func (m *Store) Deliver(key string, message []byte) bool {
	holder := m.holder.Load()
	if holder == nil || !m.keys.isHeld(key) {
		return false
	}
	(*holder).Signal(key, message)
	return true
}

// Hold implements [store.Store]. There is never a call to adopt.
func (m *Store) Hold(holder store.Holder) { m.holder.Store(&holder) }

// ID implements [store.Store].
func (m *Store) ID(context.Context) (string, error) { return m.id, nil }

// Count implements [store.Store].
func (m *Store) Count(_ context.Context, key string, ttl time.Duration) (int, error) {
	m.counters.Lock()
	defer m.counters.Unlock()
	e, err := m.counters.getOrAdd(digestOf(key))
	if err != nil {
		return 0, err
	}
	e.value++
	m.counters.expireIn(e, ttl)
	return e.value, nil
}

// Allow implements [store.Store].
func (m *Store) Allow(_ context.Context, key string, perSecond float64, burst int) time.Duration {
	m.buckets.Lock()
	defer m.buckets.Unlock()
	e, err := m.buckets.getOrAdd(digestOf(key))
	if err != nil {
		return RefillTime(1, perSecond) // A limit that cannot be tracked is not waived.
	}
	b, now := &e.value, time.Now()
	// The cap matters when a reload has lowered the burst.
	b.spent = min(max(b.spent-now.Sub(b.at).Seconds()*perSecond, 0), float64(burst))
	b.at = now
	var wait time.Duration
	if lacking := b.spent + 1 - float64(burst); lacking > 0 {
		wait = RefillTime(lacking, perSecond)
	} else {
		b.spent++
	}
	m.buckets.expireIn(e, RefillTime(b.spent, perSecond))
	return wait
}

// RefillTime is how long a bucket takes to gain tokens. It is never zero, and
// never so long that it overflows.
func RefillTime(tokens, perSecond float64) time.Duration {
	const longest = 365 * 24 * time.Hour
	if seconds := tokens / perSecond; seconds < longest.Seconds() {
		return time.Duration(seconds*float64(time.Second)) + 1
	}
	return longest
}

// Stash implements [store.Store].
func (m *Store) Stash(_ context.Context, key string, value []byte, ttl time.Duration) error {
	id, value := digestOf(key), bytes.Clone(value)
	m.stash.Lock()
	defer m.stash.Unlock()
	if old := m.stash.get(id); old != nil {
		m.stash.remove(old)
	}
	e, err := m.stash.add(id, cap(value))
	if err != nil {
		return err
	}
	e.value = value
	m.stash.expireIn(e, ttl)
	return nil
}

// Take implements [store.Store].
func (m *Store) Take(_ context.Context, key string) ([]byte, error) {
	m.stash.Lock()
	defer m.stash.Unlock()
	e := m.stash.get(digestOf(key))
	if e == nil {
		return nil, nil
	}
	m.stash.remove(e)
	return e.value, nil
}

// Close implements [store.Store].
func (m *Store) Close() {
	m.keys.close()
	m.counters.close()
	m.buckets.close()
	m.stash.close()
}
