package chaostest

import "github.com/toolpool/toolpool/internal/testing/mcptest"

// Fault is something that goes wrong.
type Fault string

// Faults of the whole server.
const (
	// Crash ends all connections, sessions and children, and refuses new ones for a time.
	Crash Fault = "crash"
	// Stall ignores every message that arrives for a time.
	Stall Fault = "stall"
	// Forget makes every session unknown, and Stale answers those with 503 in place of 404.
	Forget Fault = "forgotten sessions"
	Stale  Fault = "stale sessions, as HTTP 503"
	// Kill sends SIGKILL to a child, busy or not.
	Kill Fault = "SIGKILL"
	// Withdraw silently takes a tool's idempotentHint back. Once every list with
	// the hint has expired, it calls the tool and loses the answer.
	Withdraw Fault = "withdrawn idempotentHint"
)

// Faults that the next call meets before its run.
const (
	Throttle Fault = "HTTP 429"
	Refuse   Fault = "HTTP 503"
	// GoAway lets that call run, and drops the streams that cross its response.
	GoAway Fault = "HTTP/2 GOAWAY"
)

// Faults that take the place of the next run's answer.
const (
	BadGateway Fault = "HTTP 502 after the run"
	Drop       Fault = "dropped after the run"
	Hang       Fault = "hung tool"
	// HandlerError has the request's id, and words about a session of the tool's own.
	HandlerError Fault = "HTTP 400 after the run"
	// Terminated ends the session, and says so to the running call.
	Terminated  Fault = "session terminated in mid-call"
	UnknownType Fault = "unknown resultType"
	NullID      Fault = "error with a null id"
	Garbled     Fault = "broken reply with the right id"
)

// Faults in spite of which the next run's answer has to arrive.
const (
	Noise  Fault = "stray messages"
	Prefix Fault = "noise in front of a reply"
	BareCR Fault = "lines that end in CR"
	// Pause is an input_required that asks nothing. The run ends when it is continued.
	Pause Fault = "input_required with only requestState"
)

// Faults lists the faults that a kind of server can have.
func Faults(opts mcptest.Options) []Fault {
	faults := []Fault{Crash, Stall, Drop, Hang, Noise, NullID, Garbled}
	add := func(applies bool, more ...Fault) {
		if applies {
			faults = append(faults, more...)
		}
	}
	stdio := opts.Transport == mcptest.Stdio
	add(stdio, Kill, Prefix)
	add(!stdio, Throttle, Refuse, BareCR)
	add(!stdio && opts.Transport != mcptest.SSE, BadGateway, HandlerError)
	add(!stdio && !opts.Stateless, Forget, Stale, Terminated)
	add(opts.Stateless, Withdraw, UnknownType, Pause)
	add(opts.HTTP2, GoAway)
	return faults
}
