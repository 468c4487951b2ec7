package pool

import (
	"context"
	"errors"
	"sync"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// records claims, reads and signals the records of calls, whether this process holds them or another does.
type records struct {
	pool *Pool
	// byKey has a *record for each key whose lease is here.
	byKey sync.Map
}

// hold makes a record of a lease. End it with finish or close.
func (all *records) hold(key string, lease store.Lease, n note) *record {
	r := &record{pool: all.pool, key: key, lease: lease, note: n}
	all.byKey.Store(key, r)
	return r
}

// heldHere returns the record of a key whose lease is here, or nil.
func (all *records) heldHere(key string) *record {
	found, _ := all.byKey.Load(key)
	r, _ := found.(*record)
	return r
}

// claim is the store's Claim. It refuses a new key if the store is not the one in [Call.StoreID].
func (all *records) claim(ctx context.Context, c *call, request store.Request) (store.Lease, *store.Outcome, *Failure) {
	request.Fingerprint, request.Caller = c.fingerprint(), c.scope()
	check := func() *Failure {
		id, err := all.pool.store.ID(ctx)
		if err != nil {
			return storeFailure(err)
		} else if id != c.StoreID {
			return unfinished(classify.StoreChanged, "The store is not the one that the call was first sent to, and does not know its key. The tool may have run.")
		}
		return nil
	}
	// A claim that is only made to be released could be adopted after a crash, so the
	// id is checked before it as well as after.
	if c.StoreID != "" && request.Payload != nil && all.pool.store.Knows(ctx, request.Key) != store.Yes {
		if failure := check(); failure != nil {
			return nil, nil, failure
		}
	}
	lease, stored, err := all.pool.store.Claim(ctx, request)
	if errors.Is(err, store.ErrFull) && c.StoreID != "" {
		if failure := check(); failure != nil {
			return nil, nil, failure
		}
	}
	if err != nil {
		failure := storeFailure(err)
		if request.Payload != nil && errors.Is(err, store.ErrUnsure) {
			failure.Execution = classify.MayHaveRun
			failure.Message += " The call may have been recorded."
		} else if failure.Reason == classify.StoreUnavailable && failure.Execution == classify.NotStarted && c.IdempotencyKey != "" {
			failure.Message += " This request was not sent, but an earlier one may have been, so retry with the same key."
		}
		return nil, nil, failure
	}
	if lease != nil && c.StoreID != "" {
		if failure := check(); failure != nil {
			if lease.Release(); request.Payload != nil { // If the release is lost, the call is adopted.
				failure.Execution = classify.MayHaveRun
			}
			return nil, nil, failure
		}
	}
	return lease, stored, nil
}

// signal reaches the holder of a call, here or on another replica. A started call that
// seems to be here may have been adopted during a pause, so the store is told as well.
func (all *records) signal(ctx context.Context, key string, s signal) error {
	r := all.heldHere(key)
	if r != nil {
		r.signal(s)
		if n := r.read(); !n.isStarted() {
			return nil
		}
	}
	if err := all.pool.store.Signal(ctx, key, encode(s)); err != nil && r == nil {
		return unfinished(classify.StoreUnavailable, "The call cannot be reached: %v.", err)
	}
	return nil
}
