package classify

import "regexp"

// Evidence is what was observed during one attempt.
type Evidence struct {
	// End is how the attempt ended.
	End End
	// Written is set once any byte of the request may have reached the server.
	Written bool
	// HTTPStatus is the status of the POST that carried the request, and never
	// that of another exchange, such as a GET that resumed its stream.
	HTTPStatus int
	// HTTPBody is the start of that POST's body, if the status was an error.
	HTTPBody string
	// NamedSession is set if the request named a session.
	NamedSession bool
	// Stateless is set on 2026-07-28 and later, which send JSON-RPC errors with
	// HTTP status 400.
	Stateless bool
	// Error is the JSON-RPC error that came back, if any.
	Error *RPCError
	// ErrorHasID is set if that error carried the request's id.
	ErrorHasID bool
	// PingRejected is set if the session was also refused to a ping that was
	// sent after the reply. See [DoubtsSession].
	PingRejected bool
}

// End is how an attempt ended.
type End int

// The ends of an attempt.
const (
	// Lost is a connection, stream or process that ended without a reply.
	Lost End = iota
	// Result is a JSON-RPC result for this request.
	Result
	// ErrorReply is a JSON-RPC error or an HTTP error status.
	ErrorReply
	// Oversize is a reply past the size limit.
	Oversize
	// Malformed is a reply that is not MCP, or is not for this request.
	Malformed
	// TimedOut is the passing of the configured timeout.
	TimedOut
	// Abandoned is the caller's cancellation or deadline.
	Abandoned
	// NoCredentials is a request that was not sent for want of a token.
	NoCredentials
)

// RPCError is a JSON-RPC error.
type RPCError struct {
	Code    int64
	Message string
	// Data is JSON, exactly as the server sent it.
	Data []byte
}

const (
	codeMethodNotFound = -32601
	codeInvalidParams  = -32602
	codeNoCapability   = -32021
)

var (
	sessionGone = regexp.MustCompile(`(?i)session[^.]{0,80}(expired|unknown|invalid|not valid|terminated|not found|not exist|no longer)` +
		`|(expired|unknown|invalid|terminated|no valid|no such|missing)[^.]{0,40}session|not initiali[sz]ed`)
	// A 400 is sent before dispatch, so any mention of the session will do. A
	// refused protocol version is also cured by a new handshake.
	sessionRefused = regexp.MustCompile(`(?i)session|not initiali[sz]ed|unsupported protocol version`)
)

// Classify returns the meaning of one attempt.
func Classify(e Evidence) Verdict {
	switch {
	case e.HTTPStatus >= 300:
		return classifyStatus(e)
	case e.End == Result:
		return Verdict{Execution: Answered, Breaker: Success}
	case e.End == ErrorReply:
		return classifyError(e)
	case e.End == Oversize:
		return Verdict{Reason: ResultTooLarge, Execution: Answered, Breaker: Success}
	case e.End == Malformed:
		return badResponse
	case e.End == TimedOut:
		return Verdict{Reason: Timeout, Execution: reach(e), Breaker: Strike}
	case e.End == Abandoned:
		return Verdict{Reason: Cancelled, Execution: reach(e)}
	case e.End == NoCredentials:
		return Verdict{Reason: NeedsAuth, Execution: NotStarted}
	case e.Written:
		return Verdict{Reason: ConnectionLost, Execution: MayHaveRun, Breaker: Strike, Recovery: Reconnect}
	default:
		return Verdict{Reason: ServerUnavailable, Execution: NotStarted, Breaker: Strike, Recovery: Reconnect}
	}
}

// DoubtsSession reports whether an answer says that a session is gone. It may
// be the MCP session or one of the tool's own, which only a ping can tell.
func DoubtsSession(e Evidence) bool {
	return e.Error != nil && Classify(e).Reason == UpstreamError && sessionGone.MatchString(e.Error.Message)
}

var (
	badResponse = Verdict{Reason: BadResponse, Execution: MayHaveRun, Breaker: Strike}
	rejected    = Verdict{Reason: ServerUnavailable, Execution: NotStarted, Breaker: Strike, Recovery: RenewSession}
)

func classifyStatus(e Evidence) Verdict {
	switch status := e.HTTPStatus; {
	case status < 400 || status >= 500:
		return badResponse
	case status == 408 || status == 499: // Middleware sends these when it gives up on a running handler.
		return badResponse
	case status == 429:
		return Verdict{Reason: RateLimited, Execution: NotStarted}
	case status == 401 || status == 403:
		return Verdict{Reason: NeedsAuth, Execution: NotStarted, Recovery: RefreshCredentials}
	case isAnswerInErrorStatus(e):
		return classifyError(e)
	case status == 404 && e.NamedSession, status == 400 && sessionRefused.MatchString(e.HTTPBody):
		return rejected
	default:
		return Verdict{Reason: RequestRefused, Execution: NotStarted}
	}
}

// isAnswerInErrorStatus spots the errors that a server's own handler can raise,
// perhaps after doing some work, and that MCP puts in a 4xx.
func isAnswerInErrorStatus(e Evidence) bool {
	switch {
	case e.Error == nil:
		return false
	case e.HTTPStatus == 404:
		return e.Error.Code == codeMethodNotFound
	default:
		return e.HTTPStatus == 400 && e.Stateless && e.ErrorHasID &&
			(e.Error.Code == codeInvalidParams || e.Error.Code == codeNoCapability)
	}
}

func classifyError(e Evidence) Verdict {
	if e.PingRejected {
		return rejected
	}
	return Verdict{Reason: UpstreamError, Execution: Answered, Breaker: Success}
}

func reach(e Evidence) Execution {
	if e.Written {
		return MayHaveRun
	}
	return NotStarted
}
