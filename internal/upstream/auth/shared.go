package auth

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
)

// workTimeout bounds one attempt to get a token, from any kind of source.
const workTimeout = 30 * time.Second

// share runs work once for all who ask under the same key at the same time. A
// caller that gives up does not end it: the others still wait, and a refresh
// token may already be spent.
func share(ctx context.Context, group *singleflight.Group, key string, work func(context.Context) error) error {
	done := group.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
		defer cancel()
		return nil, work(ctx)
	})
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return temporary(fmt.Errorf("no token came in time: %w", context.Cause(ctx)))
	}
}

// outageError is an ErrTemporary that reads as its cause.
type outageError struct{ error }

func (e outageError) Unwrap() []error { return []error{ErrTemporary, e.error} }

func temporary(err error) error { return outageError{err} }
