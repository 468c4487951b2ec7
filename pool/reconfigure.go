package pool

import (
	"reflect"
	"slices"
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// configure applies the server's part of a configuration, and notes what it did.
func (s *server) configure(config *settings, changes *Changes) {
	s.redactor.Set(config.MaskedValues())

	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.config.Swap(config)
	s.breaker.threshold, s.breaker.cooldown = config.BreakerThreshold, config.BreakerCooldown
	cause := "Its configuration changed."
	switch {
	case s.removed:
		changes.Added = append(changes.Added, s.name)
		s.removed, cause = false, "It was added to the pool."
		s.restart(!config.Lazy, cause)
	case !old.sameEndpoint(&config.ServerConfig):
		changes.Restarted = append(changes.Restarted, s.name)
		s.restart(s.active || !config.Lazy, cause)
	case !reflect.DeepEqual(old, config):
		changes.Retuned = append(changes.Retuned, s.name)
		if !s.active && !config.Lazy { // As at a fresh start: it was lazy, or stopped when idle.
			s.activate(cause)
		}
		s.dispatchAll()
	}
	if s.dialer != nil {
		s.dialer.SetMessageLimit(config.MaxMessageBytes)
	}
	if old != nil && !reflect.DeepEqual(old.Tools, config.Tools) {
		s.setTools(s.catalog.Load().list)
	}
	s.outage.retryNow()
	s.updateState(cause)
	s.wakeSupervisor()
}

// restart forgets all that was learned under the settings before.
func (s *server) restart(active bool, cause string) {
	config := s.config.Load()
	s.dialer, s.problem = nil, config.Problem
	if s.problem == "" && !config.Disabled {
		host := s.pool.host
		host.Redactor = &s.redactor
		var err error
		if s.dialer, err = upstream.NewDialer(dialerConfig(s.name, config), host); err != nil {
			s.problem = err.Error()
		}
	}
	if s.problem != "" {
		s.problem = s.sentence("is misconfigured: " + s.problem)
		cause = s.problem
	}
	s.active, s.lastUsed = active && s.dialer != nil, time.Now()
	s.lastError, s.needsAuth, s.info = s.problem, false, upstream.Info{}
	s.outage, s.refresh.failed = outage{}, false
	s.breaker.reset(cause)
	if s.dialer == nil {
		s.setTools(&upstream.ToolList{})
	}
	s.setTools(nil)
	s.retireAll(cause)
}

// remove starts the end of the server, and reports whether it had not yet begun.
func (s *server) remove(cause string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.removed {
		return false
	}
	s.removed, s.active = true, false
	s.retireAll(cause)
	s.wakeSupervisor()
	return true
}

// drain refuses the calls that wait, which would only be cut off once started.
func (s *server) drain(cause string) {
	refuse := func() outcome { return outcome{failure: shuttingDown()} }
	s.failWaiters(&s.waiters, refuse)
	for _, session := range s.sessions {
		s.failWaiters(&session.waiters, refuse)
	}
	s.updateState(cause)
}

func (s *server) retireAll(cause string) {
	if s.unusable() != nil {
		s.failWaiters(&s.waiters, func() outcome { return outcome{failure: s.unusable()} })
		s.dropRefresh()
	}
	for _, session := range slices.Clone(s.sessions) {
		s.retire(session, cause)
	}
	s.updateState(cause)
}

func dialerConfig(name string, c *settings) upstream.Config {
	return upstream.Config{
		Name: name, Command: c.Command, Args: c.Args, Env: c.Env, Dir: c.Dir,
		URL: c.URL, Transport: c.Transport, Headers: c.Headers, Auth: auth.Config(c.Auth),
		CAFile: c.TLS.CAFile, CertFile: c.TLS.CertFile, KeyFile: c.TLS.KeyFile,
		Protocol: c.Protocol, Capabilities: c.ClientCapabilities, Roots: c.Roots,
	}
}
