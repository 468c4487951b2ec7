package store

import (
	"bytes"
	"container/list"
	"context"
	"time"
)

// keyTable holds the keyed calls of one process, running and ended.
type keyTable struct {
	table[record]
	bodies       list.List // of *record, oldest first
	bodyBytes    int
	maxBodyBytes int
}

type record struct {
	fingerprint digest
	lease       *memoryLease // nil once the call has ended
	outcome     Outcome
	body        *list.Element // its place in bodies, if it has one
}

type memoryLease struct {
	keys  *keyTable
	entry *entry[record]
	ttl   time.Duration

	ended   chan struct{}
	outcome *Outcome // for those who wait; nil after Release
}

func newKeyTable(keys limit, maxBodyBytes int) *keyTable {
	t := &keyTable{maxBodyBytes: maxBodyBytes}
	t.name, t.limit, t.removed = "idempotency keys", keys, t.dropBody
	return t
}

func (t *keyTable) claim(ctx context.Context, key, fingerprint digest, ttl time.Duration) (*memoryLease, *Outcome, error) {
	for ctx.Err() == nil {
		lease, mine, outcome, err := t.tryClaim(key, fingerprint, ttl)
		if mine || lease == nil {
			return lease, outcome, err
		}
		select {
		case <-lease.ended:
			if lease.outcome != nil {
				return nil, lease.outcome, nil
			}
		case <-ctx.Done():
		}
	}
	return nil, nil, ctx.Err()
}

// tryClaim returns the key's lease and whether it is new, or else its outcome.
func (t *keyTable) tryClaim(key, fingerprint digest, ttl time.Duration) (lease *memoryLease, mine bool, _ *Outcome, _ error) {
	t.Lock()
	defer t.Unlock()
	if e := t.get(key); e != nil {
		switch r := e.value; {
		case r.fingerprint != fingerprint:
			return nil, false, nil, ErrKeyReused
		case r.lease != nil:
			return r.lease, false, nil, nil
		default:
			return nil, false, new(r.outcome), nil
		}
	}
	e, err := t.add(key, 0)
	if err != nil {
		return nil, false, nil, err
	}
	lease = &memoryLease{keys: t, entry: e, ttl: ttl, ended: make(chan struct{})}
	e.value = record{fingerprint: fingerprint, lease: lease}
	return lease, true, nil, nil
}

func (l *memoryLease) Finish(outcome Outcome) {
	t, r := l.keys, &l.entry.value
	// A slice may pin far more than it shows, so only copies can be counted.
	kept := Outcome{Head: bytes.Clone(outcome.Head), BodyDropped: len(outcome.Body) > t.maxBodyBytes}
	if !kept.BodyDropped {
		kept.Body = bytes.Clone(outcome.Body)
	}

	t.Lock()
	r.lease, r.outcome = nil, kept
	t.resize(l.entry, cap(kept.Head))
	t.expireIn(l.entry, l.ttl)
	if len(kept.Body) > 0 {
		r.body = t.bodies.PushBack(r)
		t.bodyBytes += cap(kept.Body)
	}
	for t.bodyBytes > t.maxBodyBytes {
		t.dropBody(t.bodies.Front().Value.(*record))
	}
	t.Unlock()

	l.outcome = &outcome
	close(l.ended)
}

func (l *memoryLease) Release() { l.pass(nil) }

// pass frees the key, and hands outcome to those who wait if it is not nil.
func (l *memoryLease) pass(outcome *Outcome) {
	l.keys.Lock()
	l.keys.remove(l.entry)
	l.keys.Unlock()
	l.outcome = outcome
	close(l.ended)
}

func (t *keyTable) dropBody(r *record) {
	if r.body == nil {
		return
	}
	t.bodies.Remove(r.body)
	t.bodyBytes -= cap(r.outcome.Body)
	r.body, r.outcome.Body, r.outcome.BodyDropped = nil, nil, true
}

// peek returns the outcome of an ended call, unless it has expired.
func (t *keyTable) peek(e *entry[record]) (_ Outcome, live bool) {
	t.Lock()
	defer t.Unlock()
	live = t.get(e.key) == e
	return e.value.outcome, live
}

// forget removes an ended call before its time.
func (t *keyTable) forget(e *entry[record]) {
	t.Lock()
	defer t.Unlock()
	if t.get(e.key) == e {
		t.remove(e)
	}
}
