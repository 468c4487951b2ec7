package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// retries decides whether a call is sent again, and counts what the call has used up.
type retries struct {
	call *call
	// sent is the number of attempts, and counted that of the retries within max_attempts.
	sent, counted int
	// A rejected session, a refresh of credentials and a new schema each allow one more.
	renewed, refreshed, relisted bool
	// failedOn has the endpoints that have failed the call. Where there are several, repeats
	// counts how often it was sent again after it may have run.
	failedOn []*endpoint
	repeats  int
	// lastSent and lastEnded bound the latest attempt.
	lastSent, lastEnded time.Time
	// newestAtFirst is the server's latest generation at the first attempt.
	newestAtFirst uint64
}

func (r *retries) noteAttempt(slot *backend.Slot, ended time.Time, took time.Duration) {
	if r.sent++; r.sent == 1 {
		r.newestAtFirst = slot.Newest
	}
	r.lastSent, r.lastEnded = ended.Add(-took), ended
}

// shouldRetry is the whole retry rule.
func (r *retries) shouldRetry(ctx context.Context, end *outcome) bool {
	c := r.call
	if end.unopened != nil { // Nothing was sent, so this is no retry.
		c.route.private, r.failedOn = nil, append(r.failedOn, end.unopened)
		var removed bool
		c.server.withLock(func() { removed = end.unopened.removed })
		return removed || c.route.canMove()
	}
	if end.failure == nil || end.reply == nil {
		return false
	}
	staleHeaders := end.reply.HeaderMismatch() && r.sentStaleHeaders(ctx, endpointOf(end.session))
	if c.config.Retry == RetryOff || c.asked.Load() {
		return false
	}
	unsent := end.failure.Execution == classify.NotStarted
	switch {
	case end.recovery == classify.RefreshCredentials:
		r.refreshed = true
		return true
	case staleHeaders:
		c.logTurnedAway()
		return true
	case end.session.Private:
		return false
	case unsent && end.failure.Reason != classify.Cancelled && c.config.balanced() && c.route.canMove():
		c.info.Attempts--
		return true
	case unsent && r.sent > 1 && end.session.Generation <= r.newestAtFirst && end.recovery != classify.NoRecovery:
		// The pool's other sessions from before a restart are just as stale.
		return true
	case unsent && end.recovery == classify.RenewSession:
		again := !r.renewed
		r.renewed = true
		return again
	case unsent && end.recovery == classify.Reconnect, r.mayRepeat(end.failure.Reason):
		r.counted++
		again := r.counted < c.config.MaxAttempts && (c.inherited == nil || c.owner.record.read().Attempts < c.config.MaxAttempts)
		if again && !unsent && c.config.balanced() {
			if again = c.server.root.repeats.allow(); again {
				r.repeats++
			}
		}
		return again
	default:
		return false
	}
}

// sentStaleHeaders lists the tools again after a header mismatch. A handler can
// raise that error too, so only a schema that calls for other headers shows that
// the request was turned away.
func (r *retries) sentStaleHeaders(ctx context.Context, e *endpoint) bool {
	c := r.call
	if r.relisted || c.request.Method != methodCallTool {
		return false
	}
	r.relisted = true
	list := e.catalog.since(ctx, r.lastEnded, c.config.ReadyWait)
	return list != nil && list.Tools[c.Tool] != nil && !c.request.SameHeaders(list.Tools[c.Tool])
}

// stillMayRepeat is mayRepeat at the moment of sending to e, when only current lists can
// vouch for the tool: that of e, and that of the endpoint that may have run it.
func (r *retries) stillMayRepeat(ctx context.Context, e *endpoint, ran *outcome) bool {
	c := r.call
	if c.request.Method == methodCallTool && c.config.Tools.Overrides[c.Tool].Idempotent == nil {
		relist := func(e *endpoint) *upstream.ToolList {
			return e.catalog.since(ctx, r.lastEnded, c.config.ReadyWait)
		}
		moved := ran.session != nil && ran.session.Backend.Label() != "" && endpointOf(ran.session) != e
		if moved && !ran.vouched && !isRepeatable(relist(endpointOf(ran.session)), c.Tool) {
			return false
		}
		var current bool
		if c.server.withLock(func() { current = e.catalog.currentLocked() }); !current && relist(e) == nil {
			return false
		}
	}
	return c.findTool(ctx, e) == nil && r.mayRepeat(ran.failure.Reason)
}

func isRepeatable(list *upstream.ToolList, tool string) bool {
	return list != nil && list.Tools[tool] != nil && list.Tools[tool].Repeatable
}

// mayRepeat reports whether a request that may have run can be sent again.
func (r *retries) mayRepeat(reason classify.Reason) bool {
	c := r.call
	if reason != classify.ConnectionLost && reason != classify.BadResponse {
		return false
	}
	if c.request.Method != methodCallTool {
		return true
	}
	// A reload may have revoked what held when the call began.
	return r.safeUnder(c.config) && r.safeUnder(c.server.config.Load())
}

func (r *retries) safeUnder(config *settings) bool {
	c := r.call
	if setting := config.Tools.Overrides[c.Tool].Idempotent; setting != nil {
		return *setting
	}
	return c.request.Tool != nil && c.request.Tool.Repeatable
}
