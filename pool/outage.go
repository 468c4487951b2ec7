package pool

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

// wakeInterval bounds how often calls can make a down server be tried early.
const wakeInterval = time.Second

// outage is what is known about a server's trouble in getting a working session.
type outage struct {
	// tried is set once the first connect has ended, in whatever way.
	tried bool
	// failures counts the failed connects, and the sessions that were lost before
	// they had proved themselves, since the last proof.
	failures int
	// last is why the latest connect failed, or nil if it worked.
	last  *upstream.Reply
	cause string
	// attempt is the generation of the latest connect, and struck the latest that
	// has cost a strike.
	attempt, struck uint64

	// next is when backoff allows a connect. Callers can bring that forward, but
	// not before notBefore, which the server itself has asked for.
	next, notBefore time.Time
	// wanted is a wish for a connect from a request that does not wait for it.
	wanted   bool
	lastWake time.Time
}

// backOff plans the next connect after a failure. One that a call brought about
// does not count, or a busy caller would park a server within seconds.
func (o *outage) backOff(config ReconnectConfig, woken bool) {
	if !woken {
		o.failures++
	}
	delay := config.ProbeInterval
	if o.failures < config.ParkAfter {
		delay = config.Backoff
		for doublings := o.failures - 1; doublings > 0 && delay < config.MaxBackoff; doublings-- {
			delay *= 2
		}
		delay = min(delay, config.MaxBackoff)
	}
	o.next = time.Now().Add(delay - rand.N(delay/5+1))
}

func (o *outage) retryNow() { o.next, o.notBefore = time.Time{}, time.Time{} }

// nextConnect is when a server without a session is tried next.
func (s *server) nextConnect() time.Time {
	if s.waiters.Len() > 0 || s.outage.wanted {
		return s.outage.soonest()
	}
	return latest(s.outage.next, s.outage.notBefore)
}

// soonest is when a call can have the server tried again.
func (o *outage) soonest() time.Time {
	return latest(earliest(o.next, o.lastWake.Add(wakeInterval)), o.notBefore)
}

// stalledBy says what toolpool ignored in the handshake that is under way, if anything.
func (s *server) stalledBy() string {
	for _, session := range s.sessions {
		if note := session.ignoredNote(); !session.private && session.state == SessionConnecting && !strings.HasSuffix(s.lastError, note) {
			return note
		}
	}
	return ""
}

// nextAttempt is nextConnect for those who ask: zero unless the server is waiting.
func (s *server) nextAttempt() time.Time {
	if !s.active || s.countShared(SessionReady)+s.countShared(SessionConnecting) > 0 {
		return time.Time{}
	}
	return s.nextConnect()
}

// connectFailed handles the failure to open a shared session.
func (s *server) connectFailed(session *session, failed *upstream.Reply) {
	config, cause := s.config.Load(), s.sentence(failed.Detail)+session.ignoredNote()
	s.outage.tried, s.lastError = true, cause
	s.outage.backOff(config.Reconnect, session.woken)
	reason := unavailableReason(failed)
	if reason == classify.RateLimited {
		s.outage.notBefore = time.Now().Add(min(failed.RetryAfter, config.Reconnect.ProbeInterval))
	}
	down := s.countShared(SessionReady) == 0
	if down {
		s.outage.last, s.outage.cause, s.needsAuth = failed, cause, reason == classify.NeedsAuth
	}
	s.close(session, cause)
	// Calls wait through an ordinary reconnect, but not for what will not pass soon.
	if down && (reason != classify.ServerUnavailable || s.state == ServerParked) {
		s.failWaiters(&s.waiters, s.unavailable)
	}
}

func unavailableReason(failed *upstream.Reply) classify.Reason {
	switch reason := failed.Verdict().Reason; {
	case failed.Misconfigured:
		return classify.Misconfigured
	case reason == classify.NeedsAuth || reason == classify.RateLimited:
		return reason
	default:
		return classify.ServerUnavailable
	}
}

// unavailable is the outcome of a call that gives up waiting for a shared session.
func (s *server) unavailable() outcome {
	failure := refusal(classify.ServerUnavailable, "Server %q is still connecting.", s.name)
	if s.outage.last != nil {
		failure = connectFailure(s.outage.last, s.outage.cause)
	} else if s.lastError != "" {
		failure.Message = s.lastError + " It has no new session yet."
	}
	failure.Message += s.stalledBy()
	if !s.nextAttempt().IsZero() {
		failure = failure.after(time.Until(s.outage.soonest()), "A call has it tried again")
	}
	if failure.Reason != classify.ServerUnavailable || !s.outage.tried {
		return outcome{failure: failure}
	}
	return outcome{failure: failure, effect: classify.Strike, connect: s.outage.attempt}
}

// connectFailure is a failed handshake as a call sees it: nothing was started.
func connectFailure(failed *upstream.Reply, cause string) *Failure {
	failure := refusal(unavailableReason(failed), "%s", cause)
	failure.HTTPStatus = failed.HTTPStatus
	return failure
}
