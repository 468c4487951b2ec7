package pool

import (
	"context"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// endpoint is one place where a server runs: a command, a URL, or one address of a
// URL's host. It joins a backend to the server, and is that backend's [backend.Owner].
type endpoint struct {
	server *server
	id     endpointID
	// digest identifies it in the store, by its whole URL and its address, or by its command. A label
	// cannot, since it leaves out the query.
	digest  string
	backend *backend.Backend
	catalog catalog
	load    load
	// removed is set once it takes no more calls. It stays until its sessions have closed.
	removed bool
	// joinedLate is set if another endpoint was ready when this one was added.
	joinedLate bool
	// published is what the latest event has said of it.
	published EndpointChange
}

// endpointID has an address only if that was resolved.
type endpointID struct{ url, address string }

func endpointOf(session *backend.Session) *endpoint { return session.Backend.Owner.(*endpoint) }

func (e *endpoint) readyLocked() bool { return e.backend.LeastLoadedLocked() != nil }

func (e *endpoint) idleLocked() bool { return e.backend.StateLocked() == backend.Idle }

// publishLocked reports a change of an active endpoint that has a label.
func (e *endpoint) publishLocked(cause string) {
	now := EndpointChange{State: ServerState(e.backend.StateLocked()), Breaker: BreakerState(e.backend.Breaker.Status().State)}
	if label := e.backend.Label(); label != "" && !e.removed && now != e.published {
		e.published = now
		e.server.publishLocked(Event{Cause: cause, Endpoint: label, EndpointState: &now})
		e.server.wakeWaitersLocked() // How long a call waits depends on whether its endpoint has a session.
	}
}

// withdrawLocked reports that the endpoint is no longer listed, unless it keeps its label.
func (e *endpoint) withdrawLocked(nextLabel, cause string) {
	if e.published.State != "" && nextLabel != e.backend.Label() {
		e.published = EndpointChange{}
		e.server.publishLocked(Event{Cause: cause, Endpoint: e.backend.Label(), EndpointState: &EndpointChange{State: ServerStopped, Breaker: BreakerClosed}})
	}
}

func (e *endpoint) statusLocked() EndpointStatus {
	b := e.backend.StatusLocked()
	status := EndpointStatus{
		Name: e.backend.Label(), State: ServerState(e.backend.StateLocked()), Breaker: breakerStatus(e.backend.Breaker),
		LastError: b.LastError, NextAttempt: b.NextAttempt, Answered: e.load.answered, Failed: e.load.failed,
	}
	for _, session := range e.backend.SessionsLocked() {
		if !session.Private {
			status.Sessions = append(status.Sessions, sessionStatus(session))
		}
	}
	return status
}

func (e *endpoint) Connected(ctx context.Context, session *backend.Session, conn *upstream.Session) func() {
	return e.catalog.connected(ctx, session, conn)
}

func (e *endpoint) ConnectFailedLocked(session *backend.Session, failed *backend.ConnectFailure) {
	s := e.server
	if session != nil && session.Private {
		s.private.connectFailedLocked(session, failed)
		return
	}
	if session != nil && failed.Reason == classify.NeedsAuth && s.user.hasNewerCredential(session) {
		e.backend.CredentialsChangedLocked("The user has a new token.")
		return
	}
	for _, other := range s.endpoints.active {
		if !other.backend.Connector.OutageLocked().Lasting {
			return
		}
	}
	s.queue.failLocked(nil, s.endpoints.unavailableLocked)
}

func (e *endpoint) SessionChangedLocked(session *backend.Session, cause string) {
	s := e.server
	if !session.Private {
		change := &SessionChange{Generation: session.Generation, State: SessionState(session.State)}
		s.publishLocked(Event{Cause: cause, Endpoint: e.backend.Label(), Session: change})
	} else if e.removed && session.Conn == nil && e.backend.Label() != "" {
		// The session had no state yet, so it can be opened on another endpoint.
		s.private.connectFailedLocked(session, &backend.ConnectFailure{Reason: classify.ServerUnavailable, Message: e.backend.Sentence("is no longer an endpoint")})
	} else if session.EndCause != "" {
		s.queue.failLocked(session, func() outcome { return outcome{failure: s.private.lostLocked(session)} })
	}
	e.ChangedLocked(cause)
	if session.State == backend.SessionReady {
		s.queue.dispatchLocked(session)
	}
}

func (e *endpoint) BreakerChangedLocked(cause string) {
	if !e.removed { // Its last call is counted after its last event.
		e.ChangedLocked(cause)
	}
}

func (e *endpoint) ChangedLocked(cause string) {
	e.publishLocked(cause)
	e.server.updateStateLocked(cause)
	e.server.wakeSupervisor()
}

func (e *endpoint) ToolsChangedLocked() { e.catalog.wantRefreshLocked() }

func (e *endpoint) StoppedLocked() { e.catalog.setLocked(nil) }

func (e *endpoint) WatchedLocked() bool { return len(e.server.subscriptions.byURI) > 0 }

func (e *endpoint) WaitingLocked() bool { return e.server.queue.turns.Len() > 0 }
