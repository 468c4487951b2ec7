package pool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// storedHead is the small part of a keyed call's outcome. It is stored as JSON
// that replicas of other releases read, so fields may only be added.
type storedHead struct {
	Failure *Failure `json:"failure,omitempty"`
	Info    CallInfo `json:"info,omitzero"`
	// Input is set if the body is an InputRequired, and not a result.
	Input bool `json:"input,omitempty"`
	// Brief is set if Failure is cut down to fit, and the body is all of it.
	Brief bool `json:"brief,omitempty"`
}

// claim returns the lease on the call's idempotency key, or else the outcome of the
// earlier call with that key, which it waits for.
func (c *call) claim(ctx context.Context) (store.Lease, ending) {
	p, token := c.server.pool, ""
	if c.Continuation != nil {
		token = c.Continuation.Token
	}
	if ctx.Err() != nil {
		return nil, ending{failure: cancelled(c.Server)}
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	defer context.AfterFunc(p.life, stopWaiting)()
	key := storeKey(c.Caller, c.Server, c.IdempotencyKey, token)
	lease, stored, err := p.store.Claim(waiting, store.Request{
		Key: key, Fingerprint: c.fingerprint(), Caller: c.Caller, TTL: time.Duration(p.keyTTL.Load()),
	})
	switch {
	case err != nil && waiting.Err() != nil:
		return nil, ending{failure: leftKeyedCall()}
	case err != nil:
		return nil, ending{failure: storeFailure(err)}
	case stored != nil:
		result, failure := replay(stored)
		return nil, ending{result, failure}
	}
	return lease, ending{}
}

func leftKeyedCall() *Failure {
	return unfinished(classify.Cancelled, "The wait for the call was cancelled. A repeat with the same idempotency key gets its outcome.")
}

func storeFailure(err error) *Failure {
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return refusal(classify.KeyReused, "This idempotency key was used with another tool or other arguments.")
	case errors.Is(err, store.ErrFull):
		return refusal(classify.Overloaded, "toolpool has no room for another key: %v.", err)
	default:
		return refusal(classify.StoreUnavailable, "The call needs the shared store: %v.", err)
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

func toStore(result *Result, failure *Failure) store.Outcome {
	head, body := storedHead{Failure: failure}, []byte(nil)
	if result != nil {
		head.Info, head.Input = result.Info, result.InputRequired != nil
		if body = result.JSON; head.Input {
			body, _ = json.Marshal(result.InputRequired) // Plain structs always encode.
		}
	}
	encoded, _ := json.Marshal(head)
	if failure != nil && len(encoded) > store.MaxHeadBytes {
		body, _ = json.Marshal(failure)
		encoded, _ = json.Marshal(storedHead{Failure: brief(*failure), Brief: true})
	}
	return store.Outcome{Head: encoded, Body: body}
}

// brief leaves out the parts of a failure that can be long.
func brief(f Failure) *Failure {
	f.Message = "The call with this idempotency key failed, and the details are no longer stored."
	f.Similar, f.Info.Warning = nil, ""
	if f.RPCError != nil {
		f.RPCError = &classify.RPCError{Code: f.RPCError.Code}
	}
	return &f
}

func replay(stored *store.Outcome) (*Result, *Failure) {
	var head storedHead
	result := &Result{JSON: stored.Body}
	err := json.Unmarshal(stored.Head, &head)
	if err == nil && head.Input && !stored.BodyDropped {
		result.JSON, err = nil, json.Unmarshal(stored.Body, &result.InputRequired)
	}
	if err == nil && head.Brief && !stored.BodyDropped {
		err = json.Unmarshal(stored.Body, head.Failure)
	}
	failure := head.Failure
	switch {
	case stored.Abandoned:
		failure = unfinished(classify.ConnectionLost, "The replica that ran the call with this idempotency key was lost, or the store failed. The tool may have run.")
	case err != nil:
		failure = unfinished(classify.Internal, "The stored outcome for this idempotency key cannot be read: %v.", err)
	case failure == nil && stored.BodyDropped:
		failure = &Failure{
			Reason: classify.ResultExpired, Execution: classify.Answered, Info: head.Info,
			Message: "The call with this idempotency key was answered, but its result is no longer stored.",
		}
	}
	if failure != nil {
		failure.Info.Replayed = true
		return nil, failure
	}
	result.Info = head.Info
	result.Info.Replayed = true
	return result, nil
}
