package pool

import (
	"cmp"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// admission is a call's ticket from the breaker of one backend.
type admission struct {
	backend *backend.Backend
	ticket  breaker.Ticket
}

// moveTo asks a backend's breaker, unless that has admitted the call already. last
// is how the call ended on the backend before.
func (a *admission) moveTo(s *server, b *backend.Backend, last *outcome) *Failure {
	if b == a.backend {
		return nil
	}
	a.record(s, last)
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.unusableLocked(); failure != nil {
		return failure
	}
	ticket, admitted := b.Breaker.Admit()
	if !admitted {
		return breakerOpen(s.name, b.Breaker.Status())
	}
	a.backend, a.ticket = b, ticket
	return nil
}

func (a *admission) record(s *server, end *outcome) {
	if a.backend == nil {
		return
	}
	cause := end.cause
	if end.failure != nil {
		cause = cmp.Or(cause, end.failure.Message)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a.backend.RecordLocked(a.ticket, end.effect, end.blame, cause)
	a.backend = nil
}

func breakerOpen(server string, status breaker.Status) *Failure {
	failures, next := fmt.Sprintf("%d failures in a row", status.Strikes), "A call is let through"
	if status.Strikes == 1 {
		failures = "a failure"
	}
	if status.State == breaker.HalfOpen {
		next = "A trial call is running; another is let through at the latest"
	}
	return refusal(classify.BreakerOpen, "The breaker of server %q is open after %s.", server, failures).after(time.Until(status.RetryTime), next)
}
