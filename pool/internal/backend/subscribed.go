package backend

import "time"

// SetSubscribedLocked says whether the session carries subscriptions. Such a session
// is the last that the pool does without, and is still probed while it is quiet.
func (s *Session) SetSubscribedLocked(subscribed bool) { s.subscribed = subscribed }

// MarkUsedLocked restarts the idle timeout, and has a backend that was stopped connect.
func (b *Backend) MarkUsedLocked(cause string) {
	if b.env.lastUsed = time.Now(); !b.active {
		b.ActivateLocked(cause)
	}
}
