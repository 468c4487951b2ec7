package pool

import (
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// This file tells a call why none of a server's endpoints takes it.

// unavailableLocked is the outcome of a call that gives up on a server without a session for it.
func (all *endpoints) unavailableLocked() outcome {
	outage := all.outageLocked()
	end := outcome{failure: outageFailure(outage)}
	if !all.server.config.Load().balanced() {
		if outage.Blame != nil {
			end.effect, end.blame = classify.Strike, *outage.Blame
		}
		return end
	}
	for _, e := range all.active {
		if !e.readyLocked() {
			e.backend.AbandonedLocked(new(e.backend.Connector.OutageLocked()))
		}
	}
	end.failure.Message = "No endpoint has a session for the call. " + end.failure.Message
	return end
}

// outageLocked returns the outage of the endpoint without a session that is tried next.
func (all *endpoints) outageLocked() (outage backend.Outage) {
	var soonest *endpoint
	outage.Reason, outage.Message = classify.ServerUnavailable, all.server.env.Sentence("has no endpoint whose breaker admits the call")
	for _, e := range all.active {
		if next := e.backend.Connector.OutageLocked(); !e.readyLocked() && (soonest == nil || next.RetryAt.Before(outage.RetryAt)) {
			soonest, outage = e, next
		}
	}
	return outage
}

// breakerOpenLocked is the refusal of a call that no breaker admits. only is the one
// endpoint that could have taken it, or nil.
func (all *endpoints) breakerOpenLocked(only *endpoint) *Failure {
	var status breaker.Status
	for _, e := range all.active {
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
	if len(all.active) > 1 {
		where = " on each endpoint that could take the call"
	}
	return refusal(classify.BreakerOpen, "The breaker of server %q is open%s after %s.", all.server.name, where, failures).after(time.Until(status.RetryTime), next)
}

func outageFailure(outage backend.Outage) *Failure {
	return connectFailure(&outage.ConnectFailure).after(time.Until(outage.RetryAt), "Try again")
}

func connectFailure(failed *backend.ConnectFailure) *Failure {
	return &Failure{Reason: failed.Reason, Execution: classify.NotStarted, Message: failed.Message, HTTPStatus: failed.HTTPStatus}
}
