package pool

import (
	"cmp"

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
