package pool

import (
	"cmp"
	"maps"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// privateSessions are a server's sessions that each belong to one caller's session
// key. One that is lost keeps its key, so that its state is never swapped silently.
type privateSessions struct {
	server *server
	byKey  map[privateKey]*backend.Session
}

type privateKey struct{ caller, key string }

// ReleaseSession ends the private session behind a caller's session key, once
// its calls have finished. The key's next call gets a fresh one. For a user's key,
// give [User.Scope] as the caller.
func (p *Pool) ReleaseSession(caller, server, key string) error {
	if key == "" {
		return refusal(classify.InvalidRequest, "session_key is empty.")
	}
	if failure := checkKey("session_key", key); failure != nil {
		return failure
	}
	s, failure := p.find(server)
	if failure == nil {
		s.withLock(func() {
			cmp.Or(s.users.byScope[caller], s).private.forgetLocked(privateKey{caller, key}, "It was released.")
		})
	}
	return asError(failure)
}

// findLocked gives the call its private session, which may still be connecting.
func (t *privateSessions) findLocked(c *call) *Failure {
	key := privateKey{c.scope(), c.SessionKey}
	if c.route.private == nil {
		c.route.private = t.byKey[key]
	}
	if c.route.private != nil {
		if c.route.private.EndCause != "" {
			return t.lostLocked(c.route.private)
		} else if e := endpointOf(c.route.private); !c.route.admission.moveLocked(e) {
			return t.server.endpoints.breakerOpenLocked(e)
		}
		return nil
	}
	e := c.route.chooseLocked()
	if e == nil || !c.route.admission.moveLocked(e) {
		return t.server.endpoints.breakerOpenLocked(nil)
	}
	evicted, failure := t.makeRoomLocked(c.scope())
	if failure != nil {
		return failure
	}
	if t.byKey == nil {
		t.byKey = map[privateKey]*backend.Session{}
	}
	c.route.private = e.backend.OpenPrivateLocked(evicted)
	t.byKey[key] = c.route.private
	return nil
}

// makeRoomLocked applies max_keyed_sessions to a caller's keys, and to all sessions
// that are not closed, released ones included. When the server is full, a caller that
// has at least two more than this one loses the session that it has used least lately.
func (t *privateSessions) makeRoomLocked(caller string) (evicted *backend.Session, _ *Failure) {
	open, keys, held := 0, 0, map[string]int{}
	for s := range t.server.root.users.withRootLocked() {
		for session := range s.endpoints.sessionsLocked() {
			if session.Private {
				open++
			}
		}
		for key, session := range s.private.byKey {
			if key.caller == caller {
				keys++
			}
			if session.EndCause == "" {
				held[key.caller]++
			}
		}
	}
	limit, richest := t.server.config.Load().MaxKeyedSessions, richestOf(held)
	if keys >= limit || open >= limit && held[richest] <= held[caller]+1 {
		return nil, refusal(classify.Overloaded, "Server %q has %d private sessions, and max_keyed_sessions is %d.", t.server.name, max(open, keys), limit)
	}
	if open < limit {
		return nil, nil
	}
	now := time.Now()
	for s := range t.server.root.users.withRootLocked() {
		for key, session := range s.private.byKey {
			if key.caller == richest && session.EndCause == "" && (evicted == nil || session.IdleSinceLocked(now).Before(evicted.IdleSinceLocked(now))) {
				evicted = session
			}
		}
	}
	evicted.RetireLocked("It made room for another caller, since the server had reached max_keyed_sessions.")
	return evicted, nil
}

func (t *privateSessions) lostLocked(session *backend.Session) *Failure {
	where := ""
	if label := session.Backend.Label(); label != "" {
		where = " at " + label
	}
	return refusal(classify.SessionLost,
		"The private session on server %q%s is gone, with its state; ReleaseSession frees its key. %s", t.server.name, where, session.EndCause)
}

// connectFailedLocked frees the key, since there was no state to lose.
func (t *privateSessions) connectFailedLocked(session *backend.Session, failed *backend.ConnectFailure) {
	maps.DeleteFunc(t.byKey, func(_ privateKey, other *backend.Session) bool { return other == session })
	t.server.queue.failLocked(session, func() outcome { return outcome{failure: connectFailure(failed), unopened: endpointOf(session)} })
}

func (t *privateSessions) expireLocked(schedule *backend.Schedule) {
	for key, session := range t.byKey {
		if schedule.Due(session.IdleSinceLocked(schedule.Now).Add(t.server.config.Load().KeyedSessionTTL)) {
			t.forgetLocked(key, "It was idle for too long.")
		}
	}
}

func (t *privateSessions) forgetLocked(key privateKey, cause string) {
	if session := t.byKey[key]; session != nil {
		delete(t.byKey, key)
		session.RetireLocked(cause)
	}
}
