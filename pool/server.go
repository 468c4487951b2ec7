package pool

import (
	"container/list"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/redact"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	recentEvents = 32
	// maxQuote bounds a server's own words in a message.
	maxQuote = 2 << 10
)

// server is one MCP server with its sessions. Its methods expect mu to be held,
// unless they take it themselves; none does I/O while holding it.
type server struct {
	pool     *Pool
	name     string
	redactor redact.Redactor
	// nudge makes the supervisor look again.
	nudge chan struct{}
	// config and catalog are replaced under mu, and may be read without it.
	config  atomic.Pointer[settings]
	catalog atomic.Pointer[catalog]

	mu sync.Mutex
	// dialer is nil if the server is disabled or its settings have a problem.
	dialer  *upstream.Dialer
	problem string
	removed bool
	// active is set while the server should have a session.
	active bool

	state ServerState
	// changed is closed and replaced when state changes.
	changed   chan struct{}
	recent    []Event
	info      upstream.Info
	lastError string
	needsAuth bool

	// sessions holds all that are not closed, shared and private, oldest first.
	sessions   []*session
	private    map[privateKey]*session
	generation uint64
	// waiters wait for a shared session. queued also counts those of private ones.
	waiters  list.List
	queued   int
	wantMore bool
	lastUsed time.Time
	answers  uint64
	// exiting has a channel for each closed session whose child may still be running.
	exiting                []<-chan struct{}
	connects, sessionsLost map[string]uint64

	outage  outage
	breaker breaker
	refresh refresh
}

func newServer(p *Pool, name string) *server {
	s := &server{
		pool: p, name: name, removed: true, // Until it is configured.
		nudge: make(chan struct{}, 1), changed: make(chan struct{}), private: map[privateKey]*session{},
		connects: map[string]uint64{}, sessionsLost: map[string]uint64{},
	}
	s.catalog.Store(&catalog{})
	s.breaker.init(s.breakerChanged)
	return s
}

func (s *server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *server) wakeSupervisor() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

// updateState is the only place where the server's state changes.
func (s *server) updateState(cause string) {
	next := s.deriveState()
	if next == s.state {
		return
	}
	s.publish(Event{Cause: cause, State: &StateChange{Previous: s.state, Current: next}})
	s.state = next
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *server) deriveState() ServerState {
	config := s.config.Load()
	switch {
	case (s.removed || config.Disabled) && len(s.sessions) == 0:
		return ServerStopped
	case s.removed || config.Disabled || s.pool.open.Err() != nil:
		return ServerDraining
	case s.problem != "":
		return ServerMisconfigured
	case s.needsAuth:
		return ServerNeedsAuth
	case s.countShared(SessionReady) > 0:
		return ServerReady
	case !s.active:
		return ServerIdle
	case s.outage.last != nil && s.outage.last.Misconfigured:
		return ServerMisconfigured
	case s.outage.failures >= config.Reconnect.ParkAfter:
		return ServerParked
	case !s.outage.tried:
		return ServerConnecting
	default:
		return ServerReconnecting
	}
}

// publish is called under mu, together with the change that it reports, so that
// a status never shows more or less than the events before it.
func (s *server) publish(event Event) {
	event.Server, event.Time = s.name, time.Now()
	s.pool.events.add(&event)
	s.recent = append(slices.Delete(s.recent, 0, max(0, len(s.recent)+1-recentEvents)), event)
}

func (s *server) status() Status {
	status := Status{
		Name: s.name, Transport: s.transport(), State: s.state, Breaker: s.breaker.status(),
		Queued: s.queued, Tools: s.catalog.Load().visible, LastError: s.lastError, NextAttempt: s.nextAttempt(),
		ServerName: s.info.Name, ServerVersion: s.info.Version, Instructions: s.info.Instructions,
		Warning: s.catalog.Load().warning, Connects: maps.Clone(s.connects), SessionsLost: maps.Clone(s.sessionsLost),
	}
	if s.dialer != nil {
		status.SkippedLines = s.dialer.SkippedLines()
	}
	for _, session := range s.sessions {
		if session.private {
			status.PrivateSessions++
		} else {
			status.Sessions = append(status.Sessions, session.status())
		}
	}
	return status
}

func (s *server) transport() string {
	switch config := s.config.Load(); {
	case config.Command != "":
		return upstream.Stdio
	case config.Transport != "":
		return config.Transport
	case s.info.Transport != "":
		return s.info.Transport
	case config.URL != "":
		return upstream.HTTP
	default:
		return ""
	}
}

// unusable returns why the server takes no requests at all, or nil.
func (s *server) unusable() *Failure {
	switch {
	case s.removed && s.pool.open.Err() != nil:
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

// sentence makes a sentence about the server that is safe to show. It needs no lock.
func (s *server) sentence(detail string) string {
	return fmt.Sprintf("Server %q %s.", s.name, strings.TrimRight(s.quote(detail, maxQuote), ". \n"))
}

// quote masks text that may come from the server, and then cuts it. It needs no lock.
func (s *server) quote(text string, limit int) string {
	if len(text) > 32*limit {
		text = text[:32*limit]
	}
	if text = s.redactor.Text(text); len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
