package pool

import (
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// A failed call waits so long for the probe that it caused, and an answer less.
	failureProbeWait = 2 * time.Second
	answerProbeWait  = 250 * time.Millisecond
	// answerProbeGap is the least time between probes that JSON-RPC errors cause.
	answerProbeGap = time.Second
	// maxErrorData holds the URLs of an error that asks for an elicitation.
	maxErrorData = 16 << 10
)

// sessionCheck is a probe that a call should wait for. It may be the zero value.
type sessionCheck struct {
	done  <-chan struct{}
	until time.Time
}

// settle takes mu, draws the consequences of a reply for its session, and gives
// the slot back. refreshed is set if refused credentials have been replaced.
func (c *call) settle(slot slot, reply *upstream.Reply, refreshed bool, now time.Time) (outcome, sessionCheck) {
	s, session := c.server, slot.session
	verdict := c.verdict(reply, refreshed)
	end := outcome{
		result: reply.Result, inputRequired: reply.InputRequired, headerMismatch: reply.HeaderMismatch(),
		effect: verdict.Breaker, recovery: verdict.Recovery, session: session,
	}
	if verdict.Reason != "" {
		end.failure, end.cause = c.describe(reply, verdict), c.explain(reply.Summary(), reply, verdict)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case verdict.Execution == classify.Answered:
		c.info.NewSession = session.private && session.answers == 0
		s.answered(session)
	case verdict.Recovery == classify.RefreshCredentials:
		if !session.private { // Servers tie sessions to credentials.
			s.retire(session, "The credentials were refreshed.")
		}
	case verdict.Recovery != classify.NoRecovery:
		c.repair(&end, reply.Summary())
	case reply.NeedsCredentials() && session.state == SessionReady:
		s.needsAuth, s.lastError = true, end.cause
		s.updateState(s.lastError)
	case verdict.Reason == classify.Timeout && (s.answers != slot.answers || session.conn.SignsOfLife() != slot.signsOfLife || c.asked.Load()):
		end.effect = classify.Neutral // One slow tool, or a slow user, is no outage.
	}
	if end.effect == classify.Strike && session.private {
		end.effect = classify.Neutral
	} else if end.effect == classify.Strike && session.state == SessionReady {
		s.lastError = end.cause
	}
	s.release(slot, now)
	return end, s.checkSession(session, reply, verdict.Reason)
}

// checkSession probes a session after a failure that may be its fault. Servers word
// a forgotten session in every way, and only a probe can tell it from a failure
// of this one request.
func (s *server) checkSession(session *session, reply *upstream.Reply, reason classify.Reason) sessionCheck {
	wait := failureProbeWait
	switch {
	case reason == classify.Cancelled:
		s.startProbe(session, afterGivingUp)
		return sessionCheck{}
	case reason == "" || session.conn.Info.Transport == upstream.Stdio:
		return sessionCheck{}
	case reason == classify.BadResponse, reason == classify.RequestRefused:
	case reason == classify.NeedsAuth && classify.DoubtsSession(reply.Evidence):
	case reason == classify.UpstreamError && (!reply.Stateless || reply.HTTPStatus != 0) && time.Since(session.lastProbed) >= answerProbeGap:
		wait = answerProbeWait
	default:
		return sessionCheck{}
	}
	if p := s.startProbe(session, afterFailure); p != nil {
		return sessionCheck{p.done, p.began.Add(wait)}
	}
	return sessionCheck{}
}

// verdict is the classifier's, adjusted for what only the call knows.
func (c *call) verdict(reply *upstream.Reply, refreshed bool) classify.Verdict {
	verdict := reply.Verdict()
	switch {
	case verdict.Recovery == classify.RefreshCredentials && !refreshed:
		verdict.Recovery = classify.NoRecovery
	case verdict.Recovery == classify.RenewSession && c.config.Retry == RetryStrict:
		verdict.Reason, verdict.Execution = classify.ConnectionLost, classify.MayHaveRun
	}
	return verdict
}

func (s *server) answered(session *session) {
	s.answers++
	session.answers++
	s.prove(session)
	if s.needsAuth && session.state == SessionReady {
		s.needsAuth = false
		s.updateState("The server answered.")
	}
}

// repair replaces a session whose connection is gone, or that the server forgot.
func (c *call) repair(end *outcome, detail string) {
	s, session := c.server, end.session
	if !session.private {
		s.lose(session, lossOf(end.recovery), detail)
		return
	}
	// An HTTP session outlives one connection, and its state is worth keeping.
	if end.recovery == classify.RenewSession || session.conn.Ended() {
		s.lose(session, lossOf(end.recovery), detail)
		if end.failure.Execution == classify.NotStarted {
			end.failure = s.sessionLost(session)
		}
	}
	end.recovery = classify.NoRecovery
}

// explain makes a sentence of a reply's detail.
func (c *call) explain(detail string, reply *upstream.Reply, verdict classify.Verdict) string {
	switch {
	case verdict.Reason == classify.Timeout && reply.Took >= c.request.MaxTimeout && c.request.MaxTimeout > c.request.Timeout:
		detail = "reported progress, but did not answer within the max_timeout of " + c.request.MaxTimeout.String()
	case verdict.Reason == classify.Timeout:
		detail = "did not answer within " + c.request.Timeout.String()
	case verdict.Recovery == classify.RenewSession:
		detail = "rejected the session: it " + detail
	}
	return c.server.sentence(detail)
}

// describe puts a verdict into words for the caller.
func (c *call) describe(reply *upstream.Reply, verdict classify.Verdict) *Failure {
	s := c.server
	failure := &Failure{Reason: verdict.Reason, Execution: verdict.Execution, Message: c.explain(reply.Detail, reply, verdict), HTTPStatus: reply.HTTPStatus}
	if verdict.Execution == classify.MayHaveRun && c.Tool != "" {
		failure.Message += " The tool may have run."
	}
	if reply.Error != nil {
		failure.RPCError = &classify.RPCError{Code: reply.Error.Code, Message: s.quote(reply.Error.Message, maxQuote)}
		if len(reply.Error.Data) <= maxErrorData {
			// A secret that is a bare number leaves no valid JSON behind.
			if data := []byte(s.redactor.Text(string(reply.Error.Data))); rawjson.Valid(data) {
				failure.RPCError.Data = data
			}
		}
	}
	if verdict.Execution == classify.NotStarted {
		failure = failure.after(reply.RetryAfter, "It accepts requests again")
	}
	return failure
}
