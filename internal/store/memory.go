package store

import (
	"bytes"
	"context"
	"time"
)

// limits bounds a memory store.
type limits struct {
	keys      limit // its bytes are those of the heads
	bodyBytes int
	counters  limit // and, apart from them, buckets
	stash     limit
}

var defaultLimits = limits{
	keys:      limit{entries: 1_000_000, bytes: 256 << 20},
	bodyBytes: 128 << 20,
	counters:  limit{entries: 1_000_000},
	stash:     limit{entries: 100_000, bytes: 64 << 20},
}

// memory is the Store of one process.
type memory struct {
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

func newMemory(l limits) *memory {
	return &memory{
		keys:     newKeyTable(l.keys, l.bodyBytes),
		counters: table[int]{name: "counters", limit: l.counters},
		buckets:  table[bucket]{name: "rate limits", limit: l.counters},
		stash:    table[[]byte]{name: "held values", limit: l.stash},
	}
}

func (m *memory) Claim(ctx context.Context, key, fingerprint string, ttl time.Duration) (Lease, *Outcome, error) {
	lease, outcome, err := m.keys.claim(ctx, digestOf(key), digestOf(fingerprint), ttl)
	if lease == nil {
		return nil, outcome, err
	}
	return lease, nil, nil
}

func (m *memory) Count(_ context.Context, key string, ttl time.Duration) (int, error) {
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

func (m *memory) Allow(_ context.Context, key string, perSecond float64, burst int) time.Duration {
	m.buckets.Lock()
	defer m.buckets.Unlock()
	e, err := m.buckets.getOrAdd(digestOf(key))
	if err != nil {
		return refillTime(1, perSecond) // a limit that cannot be tracked is not waived
	}
	b, now := &e.value, time.Now()
	// The cap matters when a reload has lowered the burst.
	b.spent = min(max(b.spent-now.Sub(b.at).Seconds()*perSecond, 0), float64(burst))
	b.at = now
	var wait time.Duration
	if lacking := b.spent + 1 - float64(burst); lacking > 0 {
		wait = refillTime(lacking, perSecond)
	} else {
		b.spent++
	}
	m.buckets.expireIn(e, refillTime(b.spent, perSecond))
	return wait
}

// refillTime is how long tokens take to come in: never zero, and never so long
// that it overflows.
func refillTime(tokens, perSecond float64) time.Duration {
	const longest = 365 * 24 * time.Hour
	if seconds := tokens / perSecond; seconds < longest.Seconds() {
		return time.Duration(seconds*float64(time.Second)) + 1
	}
	return longest
}

func (m *memory) Stash(_ context.Context, key string, value []byte, ttl time.Duration) error {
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

func (m *memory) Take(_ context.Context, key string) ([]byte, error) {
	m.stash.Lock()
	defer m.stash.Unlock()
	e := m.stash.get(digestOf(key))
	if e == nil {
		return nil, nil
	}
	m.stash.remove(e)
	return e.value, nil
}

func (m *memory) Close() {
	m.keys.close()
	m.counters.close()
	m.buckets.close()
	m.stash.close()
}
