package pool

import (
	"slices"
	"time"
)

// shrinkAfter is how long a session beyond the first may be idle.
const shrinkAfter = 30 * time.Second

// supervise does all that is due to the server, for as long as it is configured.
// Nothing else opens a shared session: callers only leave a wish and a nudge.
func (s *server) supervise() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		plan := agenda{now: time.Now(), wait: time.Hour}
		s.mu.Lock()
		s.reconcile(&plan)
		gone := s.gone()
		s.mu.Unlock()
		if gone && s.leavePool() {
			return
		}
		timer.Reset(plan.wait)
		select {
		case <-s.nudge:
		case <-timer.C:
		}
	}
}

// agenda finds out how long the supervisor may sleep.
type agenda struct {
	now  time.Time
	wait time.Duration
}

// due reports whether the time has come, and otherwise plans to wake for it.
func (a *agenda) due(at time.Time) bool {
	if !at.After(a.now) {
		return true
	}
	a.wait = min(a.wait, at.Sub(a.now))
	return false
}

// idleFor is due once something has been unused for so long. The end of a call
// does not nudge the supervisor, so what is busy is looked at again later.
func (a *agenda) idleFor(limit time.Duration, since time.Time, busy bool) bool {
	if busy {
		since = a.now
	}
	return a.due(since.Add(limit))
}

func (s *server) reconcile(plan *agenda) {
	if s.removed {
		return
	}
	config := s.config.Load()
	if s.breaker.state == BreakerOpen && plan.due(s.breaker.retryTime) {
		s.breaker.cooled()
	}
	if s.active && config.IdleTimeout > 0 && plan.idleFor(config.IdleTimeout, s.lastUsed, s.busy()) {
		s.active, s.needsAuth, s.outage = false, false, outage{}
		s.setTools(nil)
		s.retireShared("It has not been used for " + config.IdleTimeout.String() + ".")
	}
	s.expirePrivate(plan)
	for _, session := range slices.Backward(slices.Clone(s.sessions)) {
		if session.state == SessionReady {
			s.tend(session, plan)
		}
	}
	s.connectIfDue(plan)
	s.refreshIfDue(plan)
}

func (s *server) busy() bool {
	return s.waiters.Len() > 0 || slices.ContainsFunc(s.sessions, func(session *session) bool {
		return !session.private && (session.inFlight > 0 || session.state == SessionConnecting)
	})
}

// tend shrinks the pool and keeps what is left alive.
func (s *server) tend(session *session, plan *agenda) {
	config, busy := s.config.Load(), session.inFlight > 0
	if ready := s.countShared(SessionReady); !session.private && ready > 1 &&
		(ready > config.MaxSessions || plan.idleFor(shrinkAfter, session.lastUsed, busy)) {
		s.retire(session, "The pool no longer needs this session.")
	} else if config.KeepaliveInterval > 0 && session.probe == nil &&
		plan.idleFor(config.KeepaliveInterval, latest(session.lastUsed, session.lastProbed), busy) {
		s.startProbe(session, whenIdle)
	}
}

func (s *server) connectIfDue(plan *agenda) {
	if !s.active || s.countShared(SessionConnecting) > 0 {
		return
	}
	ready := s.countShared(SessionReady)
	if ready > 0 && (ready >= s.config.Load().MaxSessions || !s.wantMore && s.waiters.Len() == 0) {
		s.wantMore = false
		return
	}
	at := s.outage.next
	if ready == 0 {
		at = s.nextConnect()
	}
	if !plan.due(at) {
		return
	}
	woken := s.outage.next.After(plan.now)
	if woken {
		s.outage.lastWake = plan.now
	}
	s.wantMore, s.outage.wanted = false, false
	s.open(false).woken = woken
}

// activate makes sure that the server is, or will be, connected.
func (s *server) activate(cause string) {
	s.lastUsed = time.Now()
	if !s.active && s.dialer != nil && !s.removed && s.pool.open.Err() == nil {
		s.active = true
		s.updateState(cause)
	}
	s.wakeSupervisor()
}

func (s *server) gone() bool { return s.removed && len(s.sessions) == 0 }

// leavePool reports false if a reload has brought the server back meanwhile.
func (s *server) leavePool() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gone() {
		delete(s.pool.servers, s.name)
	}
	return s.gone()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
