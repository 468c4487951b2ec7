package pool

import (
	"maps"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

type privateKey struct{ caller, key string }

// ReleaseSession ends the private session behind a caller's session key, once
// its calls have finished. The key's next call gets a fresh one.
func (p *Pool) ReleaseSession(caller, server, key string) error {
	if key == "" {
		return refusal(classify.InvalidRequest, "session_key is empty.")
	}
	if failure := checkKey("session_key", key); failure != nil {
		return failure
	}
	s, failure := p.find(server)
	if failure == nil {
		s.locked(func() { s.forget(privateKey{caller, key}, "It was released.") })
	}
	return asError(failure)
}

// privateSession returns the call's own session, which may still be connecting.
// One that is lost stays in the table, so that its state is never swapped silently.
func (s *server) privateSession(c *call) (*session, *Failure) {
	key := privateKey{c.Caller, c.SessionKey}
	if c.private == nil {
		c.private = s.private[key]
	}
	if c.private == nil {
		if limit := s.config.Load().MaxKeyedSessions; len(s.private) >= limit {
			return nil, refusal(classify.Overloaded,
				"Server %q has %d private sessions, and max_keyed_sessions is %d.", s.name, len(s.private), limit)
		}
		c.private = s.open(true)
		s.private[key] = c.private
	}
	if c.private.cause != "" {
		return nil, s.sessionLost(c.private)
	}
	return c.private, nil
}

func (s *server) sessionLost(session *session) *Failure {
	return refusal(classify.SessionLost,
		"The private session on server %q is gone, with its state; ReleaseSession frees its key. %s", s.name, session.cause)
}

// privateConnectFailed frees the key, since there was no state to lose.
func (s *server) privateConnectFailed(failing *session, failed *upstream.Reply) {
	maps.DeleteFunc(s.private, func(_ privateKey, other *session) bool { return other == failing })
	cause := s.sentence(failed.Detail) + failing.ignoredNote()
	s.failWaiters(&failing.waiters, func() outcome { return outcome{failure: connectFailure(failed, cause)} })
	s.close(failing, cause)
}

func (s *server) expirePrivate(plan *agenda) {
	for key, session := range s.private {
		busy := session.inFlight > 0 || session.state == SessionConnecting
		if plan.idleFor(s.config.Load().KeyedSessionTTL, session.lastUsed, busy) {
			s.forget(key, "It was idle for too long.")
		}
	}
}

func (s *server) forget(key privateKey, cause string) {
	if session := s.private[key]; session != nil {
		delete(s.private, key)
		s.retire(session, cause)
	}
}
