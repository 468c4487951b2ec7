package memory

import (
	"bytes"
	"context"
	"time"

	"github.com/toolpool/toolpool/internal/store"
)

// runningBytes is set aside for a running call, so that its end always fits.
// It covers the lease too, which is gone by the time that there is a head.
const runningBytes = store.MaxHeadBytes

// keyTable holds the keyed calls of one process, running and ended.
type keyTable struct {
	table[record]
	bodies bodies
}

type record struct {
	fingerprint digest
	lease       *Lease // It is nil once the call has ended.
	head        []byte
	body        *body // It is nil if the outcome never had a body.
}

func (r *record) outcome() *store.Outcome {
	if r.body == nil {
		return &store.Outcome{Head: r.head}
	}
	return &store.Outcome{Head: r.head, Body: r.body.data, BodyDropped: r.body.data == nil}
}

func newKeyTable(maxKeyBytes, maxBodyBytes int) *keyTable {
	t := &keyTable{bodies: bodies{maxBytes: maxBodyBytes, byCaller: map[string]*share{}}}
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
	e, err := t.add(key, runningBytes)
	if err != nil {
		return nil, false, nil, err
	}
	lease = &Lease{Entry: Entry{t, e}, caller: request.Caller, ttl: request.TTL, ended: make(chan struct{})}
	e.value = record{fingerprint: fingerprint, lease: lease}
	return lease, true, nil, nil
}

// Lease implements [store.Lease]. Its other methods serve a shared store, which
// uses this one to join identical requests and to hold what it has yet to write.
type Lease struct {
	Entry
	caller string
	ttl    time.Duration

	ended   chan struct{}
	outcome *store.Outcome // It is for the requests that wait, and nil after Release.
}

// Finish implements [store.Lease].
func (l *Lease) Finish(outcome store.Outcome) {
	t, r := l.keys, &l.entry.value
	// A slice may pin far more than it shows, so only copies can be counted.
	head := bytes.Clone(outcome.Head)
	var data []byte
	if t.bodies.fits(len(outcome.Body)) {
		data = bytes.Clone(outcome.Body)
	}

	t.Lock()
	r.lease, r.head = nil, head
	t.resize(l.entry, cap(head))
	t.expireIn(l.entry, l.ttl)
	if len(data) > 0 {
		r.body = t.bodies.add(l.caller, data)
	} else if len(outcome.Body) > 0 {
		r.body = &body{}
	}
	t.Unlock()

	l.outcome = &outcome
	close(l.ended)
}

// Release implements [store.Lease].
func (l *Lease) Release() { l.Pass(nil) }

// Pass frees the key. If outcome is not nil, the requests that wait get it.
func (l *Lease) Pass(outcome *store.Outcome) {
	l.Forget()
	l.outcome = outcome
	close(l.ended)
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
