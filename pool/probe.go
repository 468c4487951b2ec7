package pool

import (
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
)

// probeLimit is how long a session may ignore a probe.
const probeLimit = 10 * time.Second

// probe is a check of one session that is under way.
type probe struct {
	// afterCall is set if a caller gave up on the session. Without that, a hung
	// server would never be found when every caller is impatient.
	afterCall bool
	// sent and answers are the session's counts at the start.
	sent, answers uint64
	// older counts the calls from before the probe that are still awaited. A
	// single-threaded server may be busy with them.
	older int
}

func (s *server) startProbe(session *session, afterCall bool) {
	if session.state != SessionReady {
		return
	}
	if session.probe != nil {
		session.probe.afterCall = session.probe.afterCall || afterCall
		return
	}
	session.probe = &probe{afterCall: afterCall, sent: session.sent, answers: session.answers, older: session.inFlight}
	s.pool.workers.Go(func() {
		health, detail := session.conn.Probe(session.life, probeLimit)
		s.locked(func() { s.probed(session, health, detail) })
	})
}

func (s *server) probed(session *session, health upstream.Health, detail string) {
	p := session.probe
	session.probe, session.lastProbed = nil, time.Now()
	s.wakeSupervisor()
	excused := session.answers != p.answers || p.older > 0 || !p.afterCall && session.inFlight > 0
	switch {
	case session.state != SessionReady:
	case health == upstream.Alive:
		s.prove(session)
	case session.private && health != upstream.Rejected: // Its state is worth keeping.
	case health == upstream.Rejected, health == upstream.Unreachable, health == upstream.Refused:
		s.lose(session, detail)
	case health == upstream.Silent && !excused:
		s.lose(session, "did not answer a probe within "+probeLimit.String())
		if p.afterCall {
			session.struck = true
			s.breaker.strike(s.lastError)
		}
	}
}
