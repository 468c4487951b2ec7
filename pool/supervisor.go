package pool

import (
	"time"

	"github.com/toolpool/toolpool/pool/internal/backend"
)

// supervise does all that falls due, for as long as the server is configured. Calls
// only record what they need and wake it.
func (s *server) supervise() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		schedule := backend.Schedule{Now: time.Now(), Sleep: time.Hour}
		s.mu.Lock()
		s.subscriptions.reconcileLocked()
		s.private.expireLocked(&schedule)
		s.endpoints.reconcileLocked(&schedule)
		s.resolver.refreshIfDueLocked(&schedule)
		if len(s.endpoints.active) > 0 {
			s.queue.dispatchLocked(nil) // Another endpoint, or its breaker, may have become the best.
		}
		gone := s.user == nil && s.goneLocked() || s.user != nil && s.user.expireLocked(&schedule)
		s.mu.Unlock()
		if gone && (s.user != nil || s.leavePool()) {
			return
		}
		timer.Reset(schedule.Sleep)
		select {
		case <-s.wake:
		case <-timer.C:
		}
	}
}

func (s *server) wakeSupervisor() { wakeUp(s.wake) }

func (s *server) goneLocked() bool { return s.removed && !s.isInUseLocked() }

func (s *server) isInUseLocked() bool {
	return s.endpoints.hasSessionsLocked() || len(s.users.byScope) > 0
}

// leavePool reports false if a reload has brought the server back meanwhile.
func (s *server) leavePool() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goneLocked() {
		delete(s.pool.servers, s.name)
	}
	return s.goneLocked()
}
