package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// maxErrorData holds the URLs of an error that asks for an elicitation.
const maxErrorData = 16 << 10

// endedAttempt is one sending of a call, with its reply.
type endedAttempt struct {
	call    *call
	session *backend.Session
	reply   *upstream.Reply
}

// settle turns the reply into an outcome, has the backend draw its consequences, and
// gives the slot back.
func (a endedAttempt) settle(ctx context.Context, slot *backend.Slot) outcome {
	c, s, session, reply := a.call, a.call.server, a.session, a.reply
	report := backend.Attempt{Reply: reply, Asked: c.asked.Load(), Ended: time.Now()}
	c.info.Attempts++
	c.info.Upstream += reply.Took
	c.info.Generation, c.info.Endpoint = session.Generation, session.Backend.Label()
	c.retries.noteAttempt(slot, report.Ended, reply.Took)

	reply.UnderWay = reply.UnderWay || report.Asked
	report.Verdict = a.verdict(ctx)
	end := outcome{reply: reply, session: session, blame: backend.Blame{Session: session}, recovery: report.Verdict.Recovery}
	if report.Verdict.Reason != "" {
		end.failure, end.cause = a.describe(report.Verdict), a.explain(reply.Summary(), report.Verdict)
		report.Cause = end.cause
	}

	s.mu.Lock()
	if reply.Task != nil {
		end.hold = session.HoldLocked()
	}
	e := endpointOf(session)
	if end.failure != nil && end.failure.Execution != classify.Answered {
		c.retries.failedOn, end.vouched = append(c.retries.failedOn, e), e.catalog.currentLocked() && isRepeatable(e.catalog.list.Load(), c.Tool)
	}
	if c.info.Endpoint != "" && c.route.held == nil {
		e.noteAttemptLocked(&report)
	}
	settled := slot.SettleLocked(report)
	s.queue.dispatchLocked(session)
	if session.Private && (end.recovery == classify.Reconnect || end.recovery == classify.RenewSession) {
		if end.recovery = classify.NoRecovery; session.EndCause != "" && end.failure.Execution == classify.NotStarted {
			end.failure = s.private.lostLocked(session)
		}
	}
	s.mu.Unlock()

	end.effect, c.info.NewSession = settled.Effect, c.info.NewSession || session.Private && settled.FirstAnswer
	if settled.Probed != nil && c.info.Endpoint == "" { // With several endpoints, the next call goes to another.
		await(ctx, settled.Probed, settled.ProbedBy)
	}
	return end
}

// verdict is the classifier's, adjusted for the settings. It refreshes credentials
// that were refused, once for a call, and asks for that recovery only if it worked.
func (a endedAttempt) verdict(ctx context.Context) classify.Verdict {
	c, session, reply := a.call, a.session, a.reply
	verdict := reply.Verdict()
	switch {
	case verdict.Recovery == classify.RefreshCredentials && (c.retries.refreshed || !session.Dialer.Refresh(ctx, reply) && !c.server.user.hasNewerCredential(session)):
		if verdict = reply.Verdict(); verdict.Recovery == classify.RefreshCredentials { // A failed refresh may rewrite the reply.
			verdict.Recovery = classify.NoRecovery
		}
	case verdict.Recovery == classify.RenewSession && c.config.Retry == RetryStrict:
		verdict.Reason, verdict.Execution = classify.ConnectionLost, classify.MayHaveRun
	}
	return verdict
}

// explain makes a sentence of a reply's detail.
func (a endedAttempt) explain(detail string, verdict classify.Verdict) string {
	switch request := &a.call.request; {
	case verdict.Reason == classify.Timeout && a.reply.Took >= request.MaxTimeout && request.MaxTimeout > request.Timeout:
		detail = "reported progress, but did not answer within the max_timeout of " + request.MaxTimeout.String()
	case verdict.Reason == classify.Timeout:
		detail = "did not answer within " + request.Timeout.String()
	case verdict.Recovery == classify.RenewSession:
		detail = "rejected the session: it " + detail
	}
	return a.session.Backend.Sentence(detail)
}

// describe puts a verdict into words for the caller.
func (a endedAttempt) describe(verdict classify.Verdict) *Failure {
	env, reply := &a.call.server.env, a.reply
	failure := &Failure{Reason: verdict.Reason, Execution: verdict.Execution, Message: a.explain(reply.Detail, verdict), HTTPStatus: reply.HTTPStatus}
	if verdict.Execution == classify.MayHaveRun && a.call.Tool != "" {
		failure.Message += " The tool may have run."
	}
	if reply.Error != nil && reply.MayBeAboutOtherCaller {
		failure.RPCError = &classify.RPCError{Code: reply.Error.Code}
	} else if reply.Error != nil {
		failure.RPCError = &classify.RPCError{Code: reply.Error.Code, Message: env.Quote(reply.Error.Message, backend.MaxQuote)}
		if len(reply.Error.Data) <= maxErrorData {
			// A secret that is a bare number leaves no valid JSON behind.
			if data := []byte(env.Redactor.Text(string(reply.Error.Data))); rawjson.Valid(data) {
				failure.RPCError.Data = data
			}
		}
	}
	if verdict.Execution == classify.NotStarted {
		failure = failure.after(reply.RetryAfter, "It accepts requests again")
	}
	return failure
}
