package pool

import (
	"reflect"

	"github.com/toolpool/toolpool/internal/upstream"
)

// configure applies the server's part of a configuration, and notes what it did.
func (s *server) configure(config *settings, changes *Changes) {
	s.env.Redactor.Set(config.MaskedValues())

	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.config.Swap(config)
	s.backend.ConfigureLocked(config.forBackend())
	cause := "Its configuration changed."
	switch {
	case s.removed:
		changes.Added = append(changes.Added, s.name)
		s.removed, cause = false, "It was added to the pool."
		s.restartLocked(cause)
	case !old.sameEndpoint(config):
		changes.Restarted = append(changes.Restarted, s.name)
		s.restartLocked(cause)
	case !reflect.DeepEqual(old, config):
		changes.Retuned = append(changes.Retuned, s.name)
		if s.state == ServerIdle && !config.Lazy { // As at a fresh start: it was lazy, or stopped when idle.
			s.activateLocked(cause)
		}
		for _, session := range s.backend.SessionsLocked() {
			s.queue.dispatchLocked(session)
		}
	}
	if old != nil && !reflect.DeepEqual(old.Tools, config.Tools) {
		s.catalog.setLocked(s.catalog.known.Load().list)
	}
	s.updateStateLocked(cause)
	s.wakeSupervisor()
}

// restartLocked forgets all that was learned under the settings before.
func (s *server) restartLocked(cause string) {
	config := s.config.Load()
	var dialer *upstream.Dialer
	if s.problem = config.Problem; s.problem == "" && !config.Disabled {
		host := s.pool.host
		host.Redactor = &s.env.Redactor
		var err error
		if dialer, err = upstream.NewDialer(config.forDialer(s.name), host); err != nil {
			s.problem = err.Error()
		}
	}
	if s.problem != "" {
		s.problem = s.env.Sentence("is misconfigured: " + s.problem)
		cause = s.problem
	}
	s.catalog.restartLocked(dialer != nil)
	s.refuseWaitersLocked()
	s.backend.RestartLocked(dialer, !config.Lazy, cause)
}

// remove starts the end of the server, and reports whether it had not yet begun.
func (s *server) remove(cause string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.removed {
		return false
	}
	s.removed = true
	s.refuseWaitersLocked()
	s.backend.StopLocked(cause)
	return true
}

// refuseWaitersLocked frees the requests that wait for a server that has become unusable.
func (s *server) refuseWaitersLocked() {
	if s.unusableLocked() != nil {
		s.queue.failLocked(nil, func() outcome { return outcome{failure: s.unusableLocked()} })
		s.catalog.dropRefreshLocked()
	}
}

// drain refuses the calls that wait, which would only be cut off once started.
func (s *server) drain(cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refuse := func() outcome { return outcome{failure: shuttingDown()} }
	s.queue.failLocked(nil, refuse)
	for _, session := range s.backend.SessionsLocked() {
		s.queue.failLocked(session, refuse)
	}
	s.updateStateLocked(cause)
}
