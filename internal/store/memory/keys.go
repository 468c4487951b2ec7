package memory

import (
	"bytes"
	"context"

	"github.com/toolpool/toolpool/internal/store"
)

// runningBytes is set aside for a running call, so that its end always fits.
// It covers the lease too, which is gone by the time that there is a head.
const runningBytes = store.MaxHeadBytes

// leaseBytes is what a lease takes.
const leaseBytes = 256

// keyTable holds the keyed calls of one process, running and ended.
type keyTable struct {
	table[record]
	bodies bodies
	// reserve is charged for each running call, besides its note and payload.
	reserve int
}

type record struct {
	fingerprint digest
	lease       *Lease // It is nil once the call has ended.
	head, note  []byte
	abandoned   bool
	body        *body // It is nil if the outcome never had a body.
}

func (r *record) outcome() *store.Outcome {
	if r.abandoned {
		return &store.Outcome{Abandoned: true}
	}
	outcome := &store.Outcome{Head: r.head, Note: r.note}
	if r.body != nil {
		outcome.Body, outcome.BodyDropped = r.body.data, r.body.data == nil
	}
	return outcome
}

func newKeyTable(maxKeyBytes, maxBodyBytes int) *keyTable {
	t := &keyTable{reserve: runningBytes, bodies: bodies{maxBytes: maxBodyBytes, byCaller: map[string]*share{}}}
	t.name, t.maxBytes = "idempotency keys", maxKeyBytes
	t.removed = func(r *record) { t.bodies.drop(r.body) }
	return t
}

func (t *keyTable) claim(ctx context.Context, request store.Request) (*Lease, *store.Outcome, error) {
	for ctx.Err() == nil {
		lease, mine, outcome, err := t.tryClaim(request)
		if mine || lease == nil {
			return lease, outcome, err
		}
		if request.Waiting != nil {
			request.Waiting()
			request.Waiting = nil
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
func (t *keyTable) tryClaim(request store.Request) (lease *Lease, mine bool, _ *store.Outcome, _ error) {
	key, fingerprint := digestOf(request.Key), digestOf(request.Fingerprint)
	t.Lock()
	defer t.Unlock()
	if e := t.get(key); e != nil {
		switch r := &e.value; {
		case r.fingerprint != fingerprint:
			return nil, false, nil, store.ErrKeyReused
		case r.lease != nil:
			return r.lease, false, nil, nil
		default:
			return nil, false, r.outcome(), nil
		}
	}
	e, err := t.add(key, t.reserve+len(request.Note)+len(request.Payload))
	if err != nil {
		return nil, false, nil, err
	}
	lease = &Lease{
		Entry: Entry{t, e}, caller: request.Caller, ttl: request.TTL, payload: bytes.Clone(request.Payload), ended: make(chan struct{}),
	}
	e.value = record{fingerprint: fingerprint, lease: lease, note: bytes.Clone(request.Note)}
	return lease, true, nil, nil
}

func (t *keyTable) peek(key string) *store.Record {
	t.Lock()
	defer t.Unlock()
	switch e := t.get(digestOf(key)); {
	case e == nil:
		return nil
	case e.value.lease != nil:
		return &store.Record{Note: e.value.note}
	default:
		return &store.Record{Note: e.value.note, Outcome: e.value.outcome()}
	}
}

// isHeld reports whether a call is running and has not been left.
func (t *keyTable) isHeld(key string) bool {
	t.Lock()
	defer t.Unlock()
	e := t.get(digestOf(key))
	return e != nil && e.value.lease != nil && !e.value.lease.over
}

// Entry refers to a call in the store. Unlike a lease, it keeps no body alive.
type Entry struct {
	keys  *keyTable
	entry *entry[record]
}

// Outcome returns the outcome of a finished call, or nil if it has expired.
func (e Entry) Outcome() *store.Outcome {
	e.keys.Lock()
	defer e.keys.Unlock()
	if e.keys.get(e.entry.key) != e.entry {
		return nil
	}
	return e.entry.value.outcome()
}

// Forget removes the call before its time.
func (e Entry) Forget() {
	e.keys.Lock()
	defer e.keys.Unlock()
	if e.keys.get(e.entry.key) == e.entry {
		e.keys.remove(e.entry)
	}
}
