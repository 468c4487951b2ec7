// Package store defines where toolpool keeps what outlives a call: the outcomes
// of calls with an idempotency key, counters and short-lived values.
//
// Each package below this one is an implementation, and runs the tests in
// internal/testing/storetest.
package store

import (
	"context"
	"errors"
	"time"
)

// Errors that a Store returns, perhaps wrapped.
var (
	ErrKeyReused   = errors.New("the key belongs to another request")
	ErrFull        = errors.New("the store is full")
	ErrUnavailable = errors.New("the store is unavailable")
)

// Store is safe for concurrent use. Keys are opaque, and each method has a key
// space of its own, except that Stash and Take share one.
type Store interface {
	// Claim gives the first request with this key a Lease. A later one waits for
	// that lease to end and gets its Outcome, or the key itself if the lease was
	// released. A request with another fingerprint gets ErrKeyReused.
	//
	// After any error the request must not be sent. If this process knows that the
	// same request is running or has run, the only possible error is that of ctx.
	Claim(ctx context.Context, request Request) (Lease, *Outcome, error)

	// Knows reports whether a call with this key is running or has an outcome.
	// It claims nothing, reads no outcome, and does not wait for the call.
	Knows(ctx context.Context, key string) Answer

	// Count adds one to a counter that lasts until ttl after its last use, and
	// returns the sum. It fails only with ErrFull.
	Count(ctx context.Context, key string, ttl time.Duration) (int, error)

	// Allow takes one token from a bucket and returns zero, or returns how long
	// it takes until there is one.
	Allow(ctx context.Context, key string, perSecond float64, burst int) time.Duration

	// Stash keeps a value for ttl. It fails with ErrFull, or with ErrUnavailable
	// if the store went down while the value was on its way.
	Stash(ctx context.Context, key string, value []byte, ttl time.Duration) error

	// Take removes a stashed value and returns it, or nil if there is none.
	Take(ctx context.Context, key string) ([]byte, error)

	Close()
}

// Request asks for the right to run a call.
type Request struct {
	Key string
	// Fingerprint is the same for a call and its repeats.
	Fingerprint string
	// Caller is charged for the outcome's body. It does not scope Key.
	Caller string
	// TTL is how long the outcome is kept, from the end of the lease.
	TTL time.Duration
}

// Answer is the reply of [Store.Knows].
type Answer int

// Answers. Only No allows telling a caller that its call did not start.
const (
	CannotTell Answer = iota
	Yes
	No
)

// Lease is the sole right to run a keyed call. Call one of its methods, once.
// Neither fails, and neither blocks for long when the store is down.
type Lease interface {
	// Finish stores the outcome and hands it to those who wait for it.
	Finish(Outcome)
	// Release frees the key, because the call did not start.
	Release()
}

// MaxHeadBytes is the room that a store sets aside for [Outcome.Head].
const MaxHeadBytes = 768

// Outcome is how a keyed call ended. Its slices are shared between all who get
// it, and must not be changed.
type Outcome struct {
	// Head should be at most MaxHeadBytes long. It is kept as long as the key.
	Head []byte
	// Body may be large, and may be dropped to save memory.
	Body []byte
	// BodyDropped is set by the store if it dropped Body.
	BodyDropped bool
	// Abandoned is set by the store, with nothing else, if the call may have run
	// and its outcome cannot be learned, because the holder of the lease vanished
	// or the store failed.
	Abandoned bool
}
