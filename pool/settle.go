package pool

import (
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

// settle takes mu, draws the consequences of a reply for its session, and gives
// the slot back. refreshed is set if refused credentials have been replaced.
func (c *call) settle(slot slot, reply *upstream.Reply, refreshed bool, now time.Time) outcome {
	s, session := c.server, slot.session
	verdict := c.verdict(reply, refreshed)
	end := outcome{result: reply.Result, effect: verdict.Breaker, recovery: verdict.Recovery, session: session}
	if verdict.Reason != "" {
		end.failure, end.cause = c.describe(reply, verdict), c.explain(reply.Summary(), verdict)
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
	case verdict.Reason == classify.Timeout && (s.answers != slot.answers || c.asked.Load()):
		end.effect = classify.Neutral // One slow tool, or a slow user, is no outage.
	}
	if end.effect == classify.Strike && session.private {
		end.effect = classify.Neutral
	} else if end.effect == classify.Strike && session.state == SessionReady {
		s.lastError = end.cause
	}
	s.release(slot, now)
	// A refusal may be about this request, or come from a server that has been
	// replaced by one of another kind. Only a probe can tell.
	if verdict.Reason == classify.Cancelled || verdict.Reason == classify.RequestRefused {
		s.startProbe(session, verdict.Reason == classify.Cancelled)
	}
	return end
}

// verdict is the classifier's, adjusted for what only the call knows.
func (c *call) verdict(reply *upstream.Reply, refreshed bool) classify.Verdict {
	verdict := reply.Verdict()
	// A tool that has been heard from has started, whatever became of its session.
	heard := c.progressed.Swap(false) || c.asked.Load()
	switch {
	case verdict.Recovery == classify.RefreshCredentials && !refreshed:
		verdict.Recovery = classify.NoRecovery
	case verdict.Recovery == classify.RenewSession && (heard || c.config.Retry == RetryStrict):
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
		s.lose(session, detail)
		return
	}
	// An HTTP session outlives one connection, and its state is worth keeping.
	if end.recovery == classify.RenewSession || session.conn.Ended() {
		s.lose(session, detail)
		if end.failure.Execution == classify.NotStarted {
			end.failure = s.sessionLost(session)
		}
	}
	end.recovery = classify.NoRecovery
}

// explain makes a sentence of a reply's detail.
func (c *call) explain(detail string, verdict classify.Verdict) string {
	switch {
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
	failure := &Failure{Reason: verdict.Reason, Execution: verdict.Execution, Message: c.explain(reply.Detail, verdict), HTTPStatus: reply.HTTPStatus}
	if verdict.Execution == classify.MayHaveRun && c.Tool != "" {
		failure.Message += " The tool may have run."
	}
	if reply.Error != nil {
		failure.RPCError = &classify.RPCError{Code: reply.Error.Code, Message: s.quote(reply.Error.Message, maxQuote)}
		if len(reply.Error.Data) <= maxQuote {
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
