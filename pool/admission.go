package pool

import (
	"cmp"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// admission is a call's ticket from the breaker of one endpoint. A call is one outcome
// for each endpoint that it tries, however many attempts it makes there.
type admission struct {
	endpoint *endpoint
	ticket   breaker.Ticket
	// outcome is how the call has gone on that endpoint so far.
	outcome outcome
}

// accepts reports whether the call has a ticket for an endpoint, or would get one. It
// needs the server's lock.
func (a *admission) accepts(e *endpoint) bool { return e == a.endpoint || e.backend.Breaker.Admits() }

// moveLocked asks an endpoint's breaker, unless that has admitted the call already.
func (a *admission) moveLocked(e *endpoint) bool {
	if e == a.endpoint {
		return true
	}
	ticket, admitted := e.backend.Breaker.Admit()
	if admitted {
		a.recordLocked()
		*a = admission{endpoint: e, ticket: ticket}
	}
	return admitted
}

func (a *admission) recordLocked() {
	e, end := a.endpoint, &a.outcome
	if a.endpoint = nil; e == nil {
		return
	}
	cause := end.cause
	if end.failure != nil {
		cause = cmp.Or(cause, end.failure.Message)
	}
	e.backend.RecordLocked(a.ticket, end.effect, end.blame, cause)
	if e.backend.Breaker.Status().State == breaker.HalfOpen {
		e.server.wakeSupervisor() // A call that waits may be the next trial.
	}
}

// breakerOpenLocked is the refusal of a call that no breaker admits. only is the one
// endpoint that could have taken it, or nil.
func (s *server) breakerOpenLocked(only *endpoint) *Failure {
	var status breaker.Status
	for _, e := range s.endpoints.active {
		if next := e.backend.Breaker.Status(); (only == nil || e == only) && !e.backend.Breaker.Admits() &&
			(status.State == "" || next.RetryTime.Before(status.RetryTime)) {
			status = next
		}
	}
	failures, next := fmt.Sprintf("%d failures in a row", status.Strikes), "A call is let through"
	if status.Strikes == 1 {
		failures = "a failure"
	}
	if status.State == breaker.HalfOpen {
		next = "A trial call is running; another is let through at the latest"
	}
	where := ""
	if len(s.endpoints.active) > 1 {
		where = " on each endpoint that could take the call"
	}
	return refusal(classify.BreakerOpen, "The breaker of server %q is open%s after %s.", s.name, where, failures).after(time.Until(status.RetryTime), next)
}
