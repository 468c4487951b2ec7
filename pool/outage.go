package pool

import (
	"math/rand/v2"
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
	last *upstream.Reply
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
	at := s.outage.next
	if s.waiters.Len() > 0 || s.outage.wanted {
		at = earliest(at, s.outage.lastWake.Add(wakeInterval))
	}
	return latest(at, s.outage.notBefore)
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
	config, cause := s.config.Load(), s.sentence(failed.Detail)
	s.outage.tried, s.lastError = true, cause
	s.outage.backOff(config.Reconnect, session.woken)
	reason := unavailableReason(failed)
	if reason == classify.RateLimited {
		s.outage.notBefore = time.Now().Add(min(failed.RetryAfter, config.Reconnect.ProbeInterval))
	}
	down := s.countShared(SessionReady) == 0
	if down {
		s.outage.last, s.needsAuth = failed, reason == classify.NeedsAuth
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
		failure = s.connectFailure(s.outage.last)
	} else if s.lastError != "" {
		failure.Message = s.lastError + " It has no new session yet."
	}
	if next := s.nextAttempt(); !next.IsZero() {
		failure = failure.after(time.Until(next), "It is tried again")
	}
	if failure.Reason != classify.ServerUnavailable || !s.outage.tried {
		return outcome{failure: failure}
	}
	return outcome{failure: failure, effect: classify.Strike, connect: s.outage.attempt}
}

// connectFailure is a failed handshake as a call sees it: nothing was started.
func (s *server) connectFailure(failed *upstream.Reply) *Failure {
	failure := refusal(unavailableReason(failed), "%s", s.sentence(failed.Detail))
	failure.HTTPStatus = failed.HTTPStatus
	return failure
}
