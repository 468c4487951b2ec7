package pool

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// maxDraining bounds the sessions that wait for their last calls.
	maxDraining = 64
	// Bounds on what a server says about itself.
	maxInfoBytes         = 256
	maxInstructionsBytes = 32 << 10
)

// session is one generation of a connection. The server's mu guards its fields.
type session struct {
	generation uint64
	private    bool
	state      SessionState
	// conn is set before the session is ready, and dialer is what opened it.
	conn   *upstream.Session
	dialer *upstream.Dialer
	// life ends when the session is closed.
	life context.Context
	end  context.CancelFunc

	// gone is closed when its connection and its child are.
	gone chan struct{}

	inFlight, acceptingInput int
	sent, answers            uint64
	lastUsed, lastProbed     time.Time
	probe                    *probe

	// woken is set if a call caused the connect.
	woken bool
	// proven is set by an answer or a keepalive, and not by the handshake.
	proven bool
	// lost is set if it failed, and was not just replaced. That is worth one
	// strike, after which struck is set.
	lost, struck bool

	// loss says how it was lost, for the log.
	loss, lossDetail string
	// ignored is the latest of what toolpool skipped or refused during the handshake.
	ignored []string

	// For a private session: its own waiters, and why it ended.
	waiters list.List
	cause   string
}

func (session *session) status() SessionStatus {
	status := SessionStatus{Generation: session.generation, State: session.state, InFlight: session.inFlight}
	if session.conn != nil {
		status.ProtocolVersion = session.conn.Info.ProtocolVersion
	}
	return status
}

func (s *server) countShared(state SessionState) (count int) {
	for _, session := range s.sessions {
		if !session.private && session.state == state {
			count++
		}
	}
	return count
}

// open starts the next generation.
func (s *server) open(private bool) *session {
	s.generation++
	session := &session{generation: s.generation, private: private, dialer: s.dialer, lastUsed: time.Now(), gone: make(chan struct{})}
	session.life, session.end = context.WithCancel(s.pool.life)
	s.sessions = append(s.sessions, session)
	if !private {
		s.outage.attempt = session.generation
	}
	s.setSessionState(session, SessionConnecting, "The server needs a session.")
	s.exiting = slices.DeleteFunc(s.exiting, isClosed)
	predecessors := slices.Clone(s.exiting)
	s.pool.workers.Go(func() {
		defer close(session.gone)
		for _, gone := range predecessors { // They may hold a lock that the new child needs.
			<-gone
		}
		s.run(session)
	})
	return session
}

// run owns a session's connection, from the dial to the last goroutine.
func (s *server) run(session *session) {
	if session.life.Err() != nil {
		s.locked(func() { s.close(session, "toolpool is shutting down.") })
		return
	}
	ctx, cancel := context.WithTimeoutCause(session.life, s.config.Load().ConnectTimeout, upstream.ErrTimeout)
	defer cancel()
	conn, failed := session.dialer.Dial(ctx, upstream.Hooks{
		ToolsChanged: func() { s.locked(func() { s.toolsChanged(session) }) },
		Doubt:        func() { s.locked(func() { s.startProbe(session, whenIdle) }) },
		Ignored:      func(what string) { s.locked(func() { s.noteIgnored(session, what) }) },
	}, session.private)
	if failed != nil {
		if failed.Stderr != "" && session.life.Err() == nil {
			s.pool.host.Logger.Warn("connect failed", "server", s.name, "error", s.sentence(failed.Detail), "stderr", failed.Stderr)
		}
		s.locked(func() { s.dialFailed(session, failed) })
		return
	}
	defer s.logLoss(session, conn)
	defer conn.Close()

	// Calls are checked against the list, so the first session waits for it.
	var listed *listResult
	if s.catalog.Load().list == nil {
		listed = fetchTools(ctx, session.dialer, conn)
	}
	s.locked(func() { s.install(session, conn, listed) })

	select {
	case <-conn.Done():
		s.locked(func() { s.lose(session, lostConnection, conn.Cause()) })
	case <-session.life.Done():
		s.locked(func() { s.close(session, "toolpool is shutting down.") })
	}
}

func (s *server) dialFailed(session *session, failed *upstream.Reply) {
	if session.state != SessionConnecting {
		return // The attempt is no longer wanted.
	}
	s.connects[connectOutcome(failed)]++
	if session.private {
		s.privateConnectFailed(session, failed)
	} else {
		s.connectFailed(session, failed)
	}
}

// install puts a new connection to work, if it is still wanted.
func (s *server) install(session *session, conn *upstream.Session, listed *listResult) {
	if session.state != SessionConnecting {
		return
	}
	if conn.Ended() {
		session.loss, session.lossDetail = lossOn(conn, lostConnection), s.sentence(conn.Cause())
		s.dialFailed(session, &upstream.Reply{Detail: conn.Cause(), Exited: conn.Info.Transport == upstream.Stdio})
		return
	}
	s.connects["ok"]++
	session.conn, session.lastUsed = conn, time.Now()
	outageEnded := !session.private && s.outage.last != nil
	if !session.private {
		s.info = conn.Info
		s.info.Name, s.info.Version = s.quote(s.info.Name, maxInfoBytes), s.quote(s.info.Version, maxInfoBytes)
		s.info.Instructions = s.quote(s.info.Instructions, maxInstructionsBytes)
		s.outage.tried, s.outage.last, s.outage.wanted = true, nil, false
		s.forgetRefusal()
		s.outage.retryNow()
	}
	if listed != nil {
		if s.takeTools(listed); listed.failed != nil {
			s.lastError += session.ignoredNote()
		}
	} else if !session.private {
		s.refresh.gap = 0 // A new session may well be a new version of the server.
		s.wantRefresh()
	}
	cause := "The handshake succeeded."
	if s.needsAuth && !session.private {
		cause = s.lastError
	}
	s.setSessionState(session, SessionReady, cause)
	if outageEnded {
		s.breaker.halfOpen("The server can be reached again.")
	}
	s.dispatchAll()
}

// forgetRefusal keeps a server from asking for a login that it has had.
func (s *server) forgetRefusal() {
	if s.needsAuth {
		s.needsAuth, s.lastError = false, ""
	}
}

// prove notes that a session has done real work.
func (s *server) prove(session *session) {
	session.proven = true
	if !session.private && session.state == SessionReady {
		s.outage.failures, s.lastError = 0, ""
	}
}

// lose replaces a session that has failed. A report about one that was replaced
// already changes nothing, so any number of failing calls cause one reconnect.
func (s *server) lose(session *session, loss, detail string) {
	if session.state == SessionClosed {
		return
	}
	cause := s.sentence(detail)
	if session.state == SessionReady {
		session.lost, session.loss, session.lossDetail = true, lossOn(session.conn, loss), cause
		s.sessionsLost[session.loss]++
		if !session.private {
			s.lastError = cause
			if !session.proven {
				s.outage.backOff(s.config.Load().Reconnect, session.woken)
			}
		}
	}
	if session.conn.Ended() {
		s.close(session, cause)
	} else {
		s.retire(session, cause)
	}
}

// retire lets a session's calls finish, and gives it no new ones.
func (s *server) retire(session *session, cause string) {
	if session.inFlight == 0 {
		s.close(session, cause)
		return
	}
	if session.state != SessionReady {
		return
	}
	s.setSessionState(session, SessionDraining, cause)
	draining := slices.DeleteFunc(slices.Clone(s.sessions), isNotDraining)
	if len(draining) > maxDraining {
		s.close(draining[0], "Too many sessions were draining.")
	}
}

func isNotDraining(session *session) bool { return session.state != SessionDraining }

func (s *server) retireShared(cause string) {
	for _, session := range slices.Clone(s.sessions) {
		if !session.private {
			s.retire(session, cause)
		}
	}
	s.updateState(cause)
}

func (s *server) close(closing *session, cause string) {
	if closing.state == SessionClosed {
		return
	}
	s.sessions = slices.DeleteFunc(s.sessions, func(other *session) bool { return other == closing })
	closing.end()
	if s.config.Load().Command != "" {
		s.exiting = append(slices.DeleteFunc(s.exiting, isClosed), closing.gone)
	}
	s.setSessionState(closing, SessionClosed, cause)
}

// setSessionState is the only place where a session's state changes.
func (s *server) setSessionState(session *session, state SessionState, cause string) {
	session.state = state
	if !session.private {
		s.publish(Event{Cause: cause, Session: &SessionChange{Generation: session.generation, State: state}})
	} else if session.cause == "" && (state == SessionDraining || state == SessionClosed) {
		session.cause = cause
		s.failWaiters(&session.waiters, func() outcome { return outcome{failure: s.sessionLost(session)} })
	}
	s.updateState(cause)
	s.wakeSupervisor()
}
