// Package store keeps what outlives a call: the outcomes of keyed calls,
// counters and short-lived values. It lives in memory or in Valkey.
package store

import (
	"context"
	"errors"
	"time"
)

// Errors that a Store returns, perhaps wrapped.
var (
	ErrKeyReused   = errors.New("the key belongs to another request")
	ErrFull        = errors.New("the table is full")
	ErrUnavailable = errors.New("the store is unavailable")
)

// Store is safe for concurrent use. Keys are opaque, and each method has a key
// space of its own, except that Stash and Take share one.
type Store interface {
	// Claim gives the first request with this key a Lease. A later one waits for
	// that lease to end and gets its Outcome, or the key itself if the lease was
	// released. A request with another fingerprint gets ErrKeyReused. The outcome
	// is kept for ttl from the end of the lease. After any error the request must
	// not be sent.
	Claim(ctx context.Context, key, fingerprint string, ttl time.Duration) (Lease, *Outcome, error)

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

// Lease is the sole right to run a keyed call. Call one of its methods, once.
// Neither fails, and neither blocks for long when the store is down.
type Lease interface {
	// Finish stores the outcome and hands it to those who wait for it.
	Finish(Outcome)
	// Release frees the key, because the call did not start.
	Release()
}

// Outcome is how a keyed call ended. Its slices must not be changed.
type Outcome struct {
	// Head is small, and is kept as long as the key.
	Head []byte
	// Body may be large, and may be dropped to save memory.
	Body []byte
	// BodyDropped is set by the store if it dropped Body.
	BodyDropped bool
	// Abandoned is set by the store, with nothing else, if the holder of the
	// lease vanished.
	Abandoned bool
}
