package pool

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

const recentEvents = 32

// server is one configured MCP server. It joins a backend, which has the sessions,
// to the calls that wait for them, and publishes what happens.
//
// One lock, mu, guards a server and all of its parts. Methods whose names end in
// Locked need it, and none of those does I/O.
type server struct {
	pool *Pool
	name string
	env  backend.Env
	// wake makes the supervisor look again.
	wake chan struct{}
	// config is replaced under mu, and may be read without it.
	config atomic.Pointer[settings]

	backend *backend.Backend
	queue   queue
	private privateSessions
	catalog catalog

	resultSizes resultSizes
	// startedTasks counts the tasks of started calls that are being followed.
	startedTasks atomic.Int64

	mu sync.Mutex
	// problem, if set, is why the configuration cannot work.
	problem string
	removed bool
	state   ServerState
	// changed is closed and replaced when state changes.
	changed chan struct{}
	recent  []Event
}

func newServer(p *Pool, name string) *server {
	s := &server{
		pool: p, name: name, removed: true, // Until it is configured.
		wake: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	s.env = backend.Env{
		Name: name, Mu: &s.mu, Owner: owner{s}, Logger: p.host.Logger, Life: p.life, Workers: &p.workers,
		Connects: map[string]uint64{}, SessionsLost: map[string]uint64{},
	}
	s.backend = backend.New(&s.env)
	s.queue.server, s.private.server, s.catalog.server = s, s, s
	s.catalog.known.Store(&knownTools{})
	return s
}

// pick returns the backend for a call's next attempt.
func (s *server) pick() *backend.Backend { return s.backend }

func (s *server) withLock(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// activateLocked has a lazy or idle server connect, unless toolpool is shutting down.
func (s *server) activateLocked(cause string) {
	if !s.removed && !s.pool.draining() {
		s.backend.ActivateLocked(cause)
	}
}

// updateStateLocked is the only place where the server's state changes.
func (s *server) updateStateLocked(cause string) {
	next := s.deriveStateLocked()
	if next == s.state {
		return
	}
	s.publishLocked(Event{Cause: cause, State: &StateChange{Previous: s.state, Current: next}})
	s.state = next
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *server) deriveStateLocked() ServerState {
	switch stopping := s.removed || s.config.Load().Disabled; {
	case stopping && len(s.backend.SessionsLocked()) == 0:
		return ServerStopped
	case stopping || s.pool.draining():
		return ServerDraining
	case s.problem != "":
		return ServerMisconfigured
	default:
		return ServerState(s.backend.StateLocked())
	}
}

// publishLocked is called together with the change that it reports, so that a
// status never shows more or less than the events before it.
func (s *server) publishLocked(event Event) {
	event.Server, event.Time = s.name, time.Now()
	s.pool.events.Add(&event, &event.Sequence)
	s.recent = append(slices.Delete(s.recent, 0, max(0, len(s.recent)+1-recentEvents)), event)
}

func (s *server) statusLocked() Status {
	b, known := s.backend.StatusLocked(), s.catalog.known.Load()
	status := Status{
		Name: s.name, Transport: s.config.Load().transport(b.Info.Transport), State: s.state, Breaker: breakerStatus(s.backend.Breaker),
		Queued: s.queue.length, Tools: known.visible, Warning: known.warning,
		LastError: cmp.Or(s.problem, b.LastError), NextAttempt: b.NextAttempt,
		ServerName: b.Info.Name, ServerVersion: b.Info.Version, Instructions: b.Info.Instructions,
		Connects: maps.Clone(s.env.Connects), SessionsLost: maps.Clone(s.env.SessionsLost),
	}
	if b.Dialer != nil {
		status.SkippedLines = b.Dialer.SkippedLines()
	}
	for _, session := range s.backend.SessionsLocked() {
		if session.Private {
			status.PrivateSessions++
		} else {
			status.Sessions = append(status.Sessions, sessionStatus(session))
		}
	}
	return status
}

func breakerStatus(b *breaker.Breaker) BreakerStatus {
	now := b.Status()
	status := BreakerStatus{State: BreakerState(now.State), ConsecutiveFailures: now.Strikes, Threshold: b.Threshold}
	if now.State == breaker.Open {
		status.RetryTime = now.RetryTime
	}
	return status
}

func sessionStatus(session *backend.Session) SessionStatus {
	status := SessionStatus{Generation: session.Generation, State: SessionState(session.State), InFlight: session.InFlight}
	if session.Conn != nil {
		status.ProtocolVersion = session.Conn.Info.ProtocolVersion
	}
	return status
}

// dialerLocked returns nil if the server is disabled or misconfigured.
func (s *server) dialerLocked() *upstream.Dialer { return s.backend.StatusLocked().Dialer }

// unusableLocked returns why the server takes no requests at all, or nil.
func (s *server) unusableLocked() *Failure {
	switch {
	case s.removed && s.pool.draining():
		return shuttingDown()
	case s.removed:
		return serverNotFound(s.name)
	case s.config.Load().Disabled:
		return refusal(classify.ServerNotFound, "Server %q is disabled.", s.name)
	case s.problem != "":
		return refusal(classify.Misconfigured, "%s", s.problem)
	default:
		return nil
	}
}
