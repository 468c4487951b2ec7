package pool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// claim returns the record for the call's idempotency key, or else the ending of the
// earlier call with that key, which it waits for.
func (a *attendee) claim(ctx context.Context) (*record, ending) {
	c := a.call
	p := c.server.pool
	if ctx.Err() != nil {
		return nil, ending{failure: cancelled(c.Server)}
	}
	var relaying sync.WaitGroup
	defer relaying.Wait()
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	defer context.AfterFunc(p.life, stopWaiting)()

	n := newNote(c, CallRunning)
	n.Started = n.Created
	request := store.Request{Key: c.recordKey(), TTL: time.Duration(p.calls.keyTTL.Load()), Note: encode(n)}
	request.Waiting = func() {
		if c.Notify != nil {
			relaying.Go(func() { _, _ = a.join(waiting) })
		}
		relaying.Go(func() {
			if a.awaitHandOver(waiting) {
				stopWaiting()
			}
		})
	}
	lease, stored, failure := p.calls.records.claim(waiting, c, request)
	switch {
	case failure != nil && waiting.Err() != nil:
		return nil, ending{failure: leftKeyedCall()}
	case failure != nil:
		failure.keyChecked = true
		return nil, ending{failure: failure}
	case stored != nil:
		return nil, a.replayLatest(waiting, stored)
	}
	stopWaiting()
	relaying.Wait() // It reads what changes below.
	r, notify := p.calls.records.hold(request.Key, lease, n), c.Notify
	c.Notify = func(notification Notification) {
		if r.notify(notification); notify != nil {
			notify(notification)
		}
	}
	return r, ending{}
}

// join passes the progress and logs of the call with the same key to this request,
// and returns that call once it has an ending.
func (a *attendee) join(ctx context.Context) (last *view, _ error) {
	c := a.call
	see := func(v *view) error {
		if last = v; v.end != (ending{}) {
			return errDone
		}
		return nil
	}
	var notify func(Notification) error
	if c.Notify != nil {
		notify = func(notification Notification) error { c.Notify(notification); return nil }
	}
	err := c.server.pool.calls.records.follow(ctx, c.byKey(), see, notify)
	return last, err
}

func (c *Call) byKey() CallRef {
	return CallRef{Caller: c.Caller, User: c.User, Server: c.Server, IdempotencyKey: c.IdempotencyKey}
}

// awaitHandOver reports whether toolpool is shutting down and the started call with the
// same key is not here. That call may wait for a day, so a repeat must not hold up the shutdown.
func (a *attendee) awaitHandOver(ctx context.Context) (gone bool) {
	c := a.call
	select {
	case <-ctx.Done():
		return false
	case <-c.server.pool.open.Done():
	}
	_ = c.server.pool.calls.records.follow(ctx, c.byKey(), func(v *view) error {
		if gone = v.isStarted() && v.changed == nil && !v.State.Ended(); gone || !v.isStarted() || v.State.Ended() {
			return errDone
		}
		return nil
	}, nil)
	return gone
}

// replayLatest returns a stored outcome, or what has followed if that is a question
// that has been answered.
func (a *attendee) replayLatest(ctx context.Context, stored *store.Outcome) (end ending) {
	if end.result, end.failure = replay(stored); end.result == nil || end.result.InputRequired == nil {
		return end
	}
	switch last, err := a.join(ctx); {
	case err == nil:
		last.end.info().Replayed = true
		return last.end
	case ctx.Err() != nil:
		return ending{failure: leftKeyedCall()}
	default:
		return end
	}
}

// cancelPaused ends a call that CallTool has left with open questions, by taking the
// record that its continuation would have.
func (cs *Calls) cancelPaused(ctx context.Context, v *view) error {
	lease, _, err := cs.pool.store.Claim(ctx, store.Request{Key: v.Next, Caller: v.scope(), TTL: time.Duration(cs.keyTTL.Load())})
	if errors.Is(err, store.ErrKeyReused) { // A continuation has just begun.
		return cs.records.signal(ctx, v.Next, signal{Cancel: true})
	} else if err != nil {
		return unfinished(classify.StoreUnavailable, "The call cannot be reached: %v.", err)
	}
	if lease != nil {
		cs.dropPause(ctx, storeKey(v.scope(), v.Server, v.Tool, v.Token))
		r := cs.records.hold(v.Next, lease, v.note)
		r.noteLeft()
		r.finish(ending{failure: cancelledWhileAsking()}, "")
	}
	return nil
}

func cancelledWhileAsking() *Failure {
	return unfinished(classify.Cancelled, "The call was cancelled while it waited for input. The tool may have run in part.")
}

func leftKeyedCall() *Failure {
	return unfinished(classify.Cancelled, "The wait for the call was cancelled. A repeat with the same idempotency key gets its outcome.")
}

func storeFailure(err error) *Failure {
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return refusal(classify.KeyReused, "This idempotency key was used with another tool or other arguments.")
	case errors.Is(err, store.ErrUnreadable):
		return unfinished(classify.StoreUnavailable, "This request was not sent, but an earlier one with its key may have run: %v.", err)
	case errors.Is(err, store.ErrFull):
		return refusal(classify.Overloaded, "toolpool has no room for another key: %v.", err)
	default:
		return refusal(classify.StoreUnavailable, "The call needs the store: %v.", err)
	}
}

// storeKey joins parts so that no two lists of them give the same key.
func storeKey(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// fingerprint is the same for requests that differ only in how their JSON is spelled.
func (c *call) fingerprint() string {
	parts := []string{canonical("{" + string(c.request.Params) + "}")}
	if c.Continuation != nil {
		for _, id := range slices.Sorted(maps.Keys(c.Continuation.Responses)) {
			parts = append(parts, id, canonical(c.Continuation.Responses[id]))
		}
	}
	return storeKey(parts...)
}

func canonical(text string) string {
	value := jsontext.Value(text)
	// Canonical integers would be doubles, which cannot tell large ids apart.
	if err := value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.AllowInvalidUTF8(true)); err != nil {
		return text
	}
	return string(value)
}
