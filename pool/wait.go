package pool

import (
	"context"
	"time"
)

// await reports whether done was closed by the deadline, and before ctx ended.
func await(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// awaitLocked is await with the server's lock released meanwhile.
func (s *server) awaitLocked(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	s.mu.Unlock()
	defer s.mu.Lock()
	return await(ctx, done, deadline)
}

// beforeDeadline is when a wait must end for its outcome to reach the caller. It is
// zero if the caller has no deadline.
func beforeDeadline(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return deadline.Add(-min(time.Until(deadline)/10, 500*time.Millisecond))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
