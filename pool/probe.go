package pool

import (
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
)

// probeLimit is how long a session may ignore a probe.
const probeLimit = 10 * time.Second

// probeCause is why a session is probed.
type probeCause int

const (
	whenIdle probeCause = iota
	// afterFailure is a reply that a stale session may have caused.
	afterFailure
	// afterGivingUp is a caller that left. Without it, a hung server would never be
	// found when every caller is impatient.
	afterGivingUp
)

// probe is a check of one session that is under way.
type probe struct {
	cause probeCause
	began time.Time
	done  chan struct{}
	// sent and signsOfLife are the session's counts at the start.
	sent, signsOfLife uint64
	// older counts the calls from before the probe that are still awaited. A
	// single-threaded server may be busy with them.
	older int
}

// startProbe returns the probe that is under way, or nil if the session is not ready.
func (s *server) startProbe(session *session, cause probeCause) *probe {
	if session.state != SessionReady {
		return nil
	}
	if session.probe != nil {
		session.probe.cause = max(session.probe.cause, cause)
		return session.probe
	}
	session.probe = &probe{
		cause: cause, began: time.Now(), done: make(chan struct{}),
		sent: session.sent, signsOfLife: session.conn.SignsOfLife(), older: session.inFlight,
	}
	s.pool.workers.Go(func() {
		health, detail := session.conn.Probe(session.life, probeLimit)
		s.locked(func() { s.probed(session, health, detail) })
	})
	return session.probe
}

func (s *server) probed(session *session, health upstream.Health, detail string) {
	p := session.probe
	defer close(p.done)
	session.probe, session.lastProbed = nil, time.Now()
	s.wakeSupervisor()
	excused := session.conn.SignsOfLife() != p.signsOfLife || p.older > 0 || p.cause != afterGivingUp && session.inFlight > 0
	switch {
	case session.state != SessionReady:
	case health == upstream.Alive:
		if p.cause != afterFailure { // That failure is still the latest news.
			s.prove(session)
		}
	case session.private && health != upstream.Rejected: // Its state is worth keeping.
	case health == upstream.Rejected, health == upstream.Refused:
		s.lose(session, lostRejected, detail)
	case health == upstream.Unreachable:
		s.lose(session, lostConnection, detail)
	case health == upstream.Silent && !excused:
		s.lose(session, lostUnresponsive, "did not answer a probe within "+probeLimit.String())
		if p.cause == afterGivingUp {
			session.struck = true
			s.breaker.strike(s.lastError)
		}
	}
}
